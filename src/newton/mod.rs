//! Newton's method, `x -= H⁻¹g`, at every size: dense, matrix-free and quasi-Newton.
//!
//! Unlike an optimizer's step, these methods drive the loop. You describe a [`Problem`]: the
//! unknowns, and code that records the loss and its gradient. A [`Solver`] then calls that code,
//! submits the work, and reads back only scalars, so it also runs in a browser.
//!
//! | Method | Needs | Suits |
//! |---|---|---|
//! | [`Newton`] | the Hessian | up to 4,096 unknowns |
//! | [`NewtonCg`] | Hessian-vector products, or only gradients | large, badly conditioned problems |
//! | [`Lbfgs`] | only gradients | most large problems |
//!
//! ```no_run
//! use std::ops::ControlFlow;
//! use wgpu_optim::newton::{Lbfgs, Problem, Solver, Stopping};
//! use wgpu_optim::{Arena, Dtype, Gpu, wgpu};
//! # fn record_loss_and_gradient(_: &mut wgpu::CommandEncoder) {}
//! # async fn fit(gpu: Gpu) -> wgpu_optim::Result<()> {
//! let unknowns = Arena::new(&gpu, [("weights", [10, 65])])?;
//! let loss = gpu.zeros(1, Dtype::F32)?;
//! let problem = Problem::new(unknowns.tensors(), &loss, record_loss_and_gradient);
//!
//! let mut solver = Solver::new(&gpu, problem, Lbfgs::default())?;
//! let report = solver
//!     .run(Stopping::default(), |progress| {
//!         println!("{}: {}", progress.iterations, progress.loss);
//!         ControlFlow::Continue(())
//!     })
//!     .await?;
//! println!("{report}");
//! # Ok(()) }
//! ```

mod cg;
mod dense;
pub(crate) mod descent;
mod lbfgs;
mod options;
mod problem;
mod report;
pub(crate) mod search;
mod solver;
pub(crate) mod space;

pub use options::{Lbfgs, Method, Newton, NewtonCg, Stopping};
pub use problem::Problem;
pub use report::{Cost, Progress, Report, Stop};
pub use solver::Solver;

/// The text of a file under `shaders/newton`.
macro_rules! wgsl {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/newton/", $name, ".wgsl"))
    };
}
pub(crate) use wgsl;
