//! The line search and the rules for stopping, on awkward functions.

use crate::shader::{Pass, recorder};
use crate::{GPU, assert_close, at_most, methods, read, solve, unknowns_at, view_of};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2};
use std::ops::ControlFlow;
use wgpu_optim::newton::{Method, Newton, Problem, Report, Solver, Stop, Stopping};
use wgpu_optim::{Tensor, View};

fn surface(name: &str, start: [f32; 2]) -> (Problem<'static>, Tensor, View) {
    let (x, loss, hessian) =
        (unknowns_at(&GPU, &start), view_of(&GPU, &[0.0]), view_of(&GPU, &[0.0; 4]));
    let views = [(0, x.values()), (1, x.grad().unwrap()), (2, &loss), (3, &hessian)];
    let evaluate = recorder(&[Pass::new(&GPU, include_str!("surfaces.wgsl"), name, &views, 1)]);
    (Problem::new([x.clone()], &loss, evaluate).with_hessian(&hessian, |_| {}), x, loss)
}

/// Also checks that the loss left on the GPU is the one reported.
fn run(name: &str, start: [f32; 2], method: Method, stopping: Stopping) -> (Report, Vec<f32>) {
    let (problem, x, loss) = surface(name, start);
    let report = solve(problem, method, stopping);
    assert_eq!(f64::from(read(&GPU, &loss)[0]).to_bits(), report.progress.loss.to_bits());
    (report, read(&GPU, x.values()))
}

#[track_caller]
fn all_converge(name: &str, start: [f32; 2], stopping: Stopping, minimum: [f64; 2], within: f64) {
    for method in methods() {
        let (report, x) = run(name, start, method, stopping);
        println!("{} from {start:?}: {report}", method.name());
        assert!(report.stop.converged());
        assert_close(&x, minimum, within);
    }
}

#[test]
fn a_start_next_to_the_saddle_ends_at_a_minimum() {
    for start in [[1e-3, 1e-3], [0.1, -1e-2], [1.0, 1e-4], [0.0, 1e-6], [1e-6, -1e-6]] {
        let minimum = [0.0, FRAC_1_SQRT_2.copysign(start[1].into())];
        all_converge("saddle", start, Stopping::default(), minimum, 1e-4);
    }
}

#[test]
fn a_nan_loss_makes_the_search_back_off() {
    all_converge("barrier", [0.5, 0.4], Stopping::default(), [0.01, 0.01], 1e-5);
}

#[test]
fn a_hessian_of_zero_still_gives_descent() {
    all_converge("huber", [300.0, -70.0], Stopping::default(), [0.0, 0.0], 1e-5);
}

#[test]
fn a_first_step_that_rounds_away_is_lengthened() {
    all_converge("far_off", [1.001e10, 0.998e10], Stopping::default(), [1e10, 1e10], 2048.0);
}

#[test]
fn slopes_lead_on_where_the_loss_is_rounded_flat() {
    let stopping = Stopping { loss_tolerance: 0.0, gradient_tolerance: 1e-5, max_iterations: 50 };
    all_converge("plateau", [2.0, -1.0], stopping, [LN_2, LN_2], 1e-4);
}

#[test]
fn a_failed_search_says_so_and_keeps_the_best_values() {
    for method in methods() {
        let (problem, x, _) = surface("wrong_gradient", [-2.0, -2.0]);
        let mut best = (f64::INFINITY, Vec::new());
        let keep_best = |progress: &wgpu_optim::newton::Progress| {
            assert!(progress.loss < best.0);
            best = (progress.loss, read(&GPU, x.values()));
            ControlFlow::Continue(())
        };
        let mut solver = Solver::new(&GPU, problem, method).unwrap();
        let report = solver.run_blocking(Stopping::default(), keep_best).unwrap();
        assert_eq!(report.stop, Stop::SearchFailed, "{}", method.name());
        assert!(report.progress.iterations > 0);
        assert_eq!((report.progress.loss, read(&GPU, x.values())), best);
    }
}

#[test]
fn large_values_do_not_make_a_failed_search_look_like_rounding() {
    let start = [2f32.powi(33); 2];
    for name in ["far_off_and_wrong", "far_off_and_nan"] {
        for method in methods() {
            let (report, x) = run(name, start, method, Stopping::default());
            assert_eq!((report.stop, &x[..]), (Stop::SearchFailed, &start[..]), "{name}: {report}");
        }
    }
}

#[test]
fn a_solver_and_its_run_can_move_to_another_thread() {
    let (problem, x, _) = surface("saddle", [3.0, 5.0]);
    let mut solver = Solver::new(&GPU, problem, Newton::default()).unwrap();
    let run = async move { solver.run(Stopping::default(), |_| ControlFlow::Continue(())).await };
    let report = std::thread::spawn(|| pollster::block_on(run)).join().unwrap().unwrap();
    assert!(report.stop.converged());
    assert_close(&[read(&GPU, x.values())[1].abs()], [FRAC_1_SQRT_2], 1e-4);
}

#[test]
fn a_loss_that_is_not_finite_leaves_the_values_alone() {
    for method in methods() {
        let (report, x) = run("barrier", [-1.0, 1.0], method, Stopping::default());
        assert_eq!((report.stop, report.progress.evaluations), (Stop::NotFinite, 1));
        assert_eq!(x, [-1.0, 1.0]);
    }
    let (report, x) = run("barrier", [0.5, 0.4], Newton { plain: true }.into(), at_most(9));
    assert_eq!((report.stop, x), (Stop::NotFinite, vec![0.5, 0.4]));
    assert!(report.progress.loss.is_finite());
}

#[test]
fn a_run_stops_where_it_is_told_to_and_a_solver_can_run_again() {
    for method in methods() {
        let (problem, x, _) = surface("saddle", [3.0, 5.0]);
        let mut solver = Solver::new(&GPU, problem, method).unwrap();
        let mut seen = Vec::new();
        let cancelled = solver.run_blocking(Stopping::default(), |progress| {
            seen.push(progress.iterations);
            if progress.iterations == 3 {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        let (cancelled, after_cancel) = (cancelled.unwrap(), read(&GPU, x.values()));
        assert_eq!((cancelled.stop, seen), (Stop::Cancelled, vec![0, 1, 2, 3]));

        GPU.write(x.values(), &[3.0, 5.0]).unwrap();
        let capped = solver.run_blocking(at_most(3), |_| ControlFlow::Continue(())).unwrap();
        assert_eq!((capped.stop, capped.progress), (Stop::MaxIterations, cancelled.progress));
        assert_eq!(read(&GPU, x.values()), after_cancel);

        let (report, _) = run("saddle", [0.0, 0.0], method, Stopping::default());
        assert_eq!((report.stop, report.progress.iterations), (Stop::GradientTolerance, 0));
    }
}

#[test]
fn a_start_at_the_minimum_is_no_failure() {
    let stopping = Stopping { gradient_tolerance: 0.0, loss_tolerance: 0.0, max_iterations: 50 };
    all_converge("saddle", [0.0, FRAC_1_SQRT_2 as f32], stopping, [0.0, FRAC_1_SQRT_2], 1e-6);
}
