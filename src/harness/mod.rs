//! Validation, benchmarks and trace replay, as the `wgpu-optim` command and the web page run them.
//! It needs the cargo feature `harness`. Everything that waits is async, so it works in a browser.

mod bench;
mod compare;
mod floor;
mod models;
mod newton_bench;
mod newton_cases;
mod newton_problem;
mod trace;
mod validate;
mod workload;

pub use bench::{Bench, Report};
pub use compare::{Errors, Sample, compare, gradient, starting_values};
pub use models::{Layout, Shapes};
pub use newton_bench::{LbfgsBench, LbfgsTiming, LbfgsWork};
pub use newton_problem::Rosenbrock;
pub use trace::{Judged, Replay, Trace};
pub use validate::{Case, Finding, Verdict, cases};
pub use workload::{Picking, Workload, recipe_for};

/// The median of `values`, which must not be empty.
pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
