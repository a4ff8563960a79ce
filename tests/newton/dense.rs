//! The factorization, on quadratics.

use crate::shader::{Pass, recorder};
use crate::{GPU, assert_close, at_most, read, solve, unknowns_at, view_of};
use wgpu_optim::newton::{Newton, Problem, Report, Stop, Stopping};

const PLAIN: Newton = Newton { plain: true };

/// Runs from zero on the quadratic with this `centre`. The lower triangle, never read, is NaN.
fn run(
    centre: &[f32],
    mut entry: impl FnMut(usize, usize) -> f32,
    method: Newton,
    stopping: Stopping,
) -> (Report, Vec<f32>) {
    let n = centre.len();
    let entries =
        (0..n * n).map(|at| if at / n > at % n { f32::NAN } else { entry(at / n, at % n) });
    let hessian = view_of(&GPU, &entries.collect::<Vec<_>>());
    let (x, centre) = (unknowns_at(&GPU, &vec![0.0; n]), view_of(&GPU, centre));
    let loss = view_of(&GPU, &[0.0]);
    let pass = |entry, last, workgroups| {
        let views = [(0, x.values()), (1, x.grad().unwrap()), (2, &centre), last];
        Pass::new(&GPU, include_str!("quadratic.wgsl"), entry, &views, workgroups)
    };
    let passes =
        [pass("slopes", (3, &hessian), n.div_ceil(64) as u32), pass("height", (4, &loss), 1)];
    let problem =
        Problem::new([x.clone()], &loss, recorder(&passes)).with_hessian(&hessian, |_| {});
    (solve(problem, method, stopping), read(&GPU, x.values()))
}

/// One plain step on a full random matrix, whose eigenvalues lie within 0.6 of its diagonal's.
fn one_step_reaches_the_centre(n: usize, diagonal: impl Fn(usize) -> f32) {
    let mut random = fastrand::Rng::with_seed(n as u64);
    let centre: Vec<_> = (0..n).map(|_| random.f32() + 1.0).collect();
    let entry = |row, column| match row == column {
        true => diagonal(row),
        false => (random.f32() - 0.5) / (n as f32).sqrt(),
    };
    let (report, x) = run(&centre, entry, PLAIN, at_most(1));
    let progress = report.progress;
    assert_eq!(
        (progress.iterations, progress.evaluations, progress.hessian_evaluations),
        (1, 2, 1)
    );
    assert_close(&x, centre.into_iter().map(f64::from), 1e-4);
}

#[test]
fn plain_newton_solves_a_convex_quadratic_in_one_step() {
    for n in [1, 2, 31, 32, 33, 200, 700] {
        one_step_reaches_the_centre(n, |_| 1.0);
    }
}

#[test]
#[ignore = "slow on a software driver; `.ci/run full_size` runs it"]
fn at_full_size_plain_newton_does_so_on_4096_unknowns() {
    one_step_reaches_the_centre(Newton::MAX_UNKNOWNS as usize, |_| 1.0);
}

#[test]
fn plain_newton_goes_to_a_saddle() {
    one_step_reaches_the_centre(70, |row| if row % 3 == 0 { -1.0 } else { 1.0 });
}

#[test]
fn unknowns_of_very_different_scales_need_no_damping() {
    let entry = |row: usize, column: usize| [[1e8, 0.5], [0.5, 1e-4]][row][column];
    let (_, x) = run(&[1e-3, 1e3], entry, Newton::default(), at_most(1));
    assert_close(&[x[0] * 1e3, x[1] / 1e3], [1.0, 1.0], 1e-3);
}

#[test]
fn a_singular_hessian_stops_the_plain_step_but_not_the_default() {
    let centre = [1.0; 40];
    let (report, x) = run(&centre, |_, _| 0.3, PLAIN, Stopping::default());
    assert_eq!((report.stop, x), (Stop::SingularHessian, vec![0.0; 40]));

    let (report, x) = run(&centre, |_, _| 0.3, Newton::default(), Stopping::default());
    assert!(report.stop.converged(), "{report}");
    assert_close(&[x.iter().sum()], [40.0], 1e-4);
}
