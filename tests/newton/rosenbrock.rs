//! Large problems, awkward layouts, and what an iteration costs.

use crate::{GPU, assert_close, at_most, methods, open, read, solve, unknowns_at, view_of};
use std::ops::ControlFlow;
use wgpu_optim::harness::{LbfgsBench, Rosenbrock, Verdict, cases};
use wgpu_optim::newton::{Cost, Lbfgs, Method, NewtonCg, Progress, Solver, Stopping};
use wgpu_optim::reference::newton::minimize;
use wgpu_optim::{Gpu, Preset, Tensor, wgpu};

const EXACT: Rosenbrock = Rosenbrock { products: true };
const GRADIENTS_ONLY: Rosenbrock = Rosenbrock { products: false };

fn all_converge(pairs: usize) {
    let runs: [(_, Method, _); 3] = [
        (GRADIENTS_ONLY, Lbfgs::default().into(), 60),
        (EXACT, NewtonCg::default().into(), 100),
        (GRADIENTS_ONLY, NewtonCg::default().into(), 100),
    ];
    for (function, method, iterations) in runs {
        let x = unknowns_at(&GPU, &[-1.2, 1.0].repeat(pairs));
        let problem = function.problem(&GPU, std::slice::from_ref(&x)).unwrap();
        let report = solve(problem, method, at_most(iterations));
        println!("{}: {report}", method.name());
        assert!(report.stop.converged());
        assert_close(&read(&GPU, x.values()), vec![1.0; 2 * pairs], 1e-3);
    }
}

#[test]
fn lbfgs_and_newton_cg_converge_on_10_000_pairs() {
    all_converge(10_000);
}

#[test]
#[ignore = "slow on a software driver; `.ci/run full_size` runs it"]
fn at_full_size_they_converge_on_500_000_pairs() {
    all_converge(500_000);
}

fn scattered_start(len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(7);
    (0..len).map(|_| 0.4 + random.f32()).collect()
}

fn run(gpu: &Gpu, unknowns: &[Tensor], method: Method, stopping: Stopping) -> (Progress, Cost) {
    let mut solver = Solver::new(gpu, EXACT.problem(gpu, unknowns).unwrap(), method).unwrap();
    let report = solver.run_blocking(stopping, |_| ControlFlow::Continue(())).unwrap();
    (report.progress, solver.cost())
}

/// Runs on tensors that lie at odd offsets in one buffer, between guard values.
fn follows_the_reference(gpu: &Gpu, lens: &[usize], method: Method, iterations: u32) {
    const GUARD: f32 = -77.0;
    let start = scattered_start(lens.iter().sum());
    // Wide enough that no two bindings overlap, which a browser would refuse.
    let gap = 67;
    let whole = view_of(gpu, &vec![GUARD; 2 * (start.len() + gap * lens.len()) + 1]);
    let (mut end, mut rest) = (0, &start[..]);
    let mut place = |len: usize| {
        end += (gap + len) as u64;
        whole.slice(end - len as u64..end)
    };
    let mut unknowns = Vec::new();
    for (index, &len) in lens.iter().enumerate() {
        let tensor = Tensor::new(format!("x{index}"), &[len], place(len), place(len));
        gpu.write(tensor.values(), rest.split_off(..len).unwrap()).unwrap();
        unknowns.push(tensor);
    }
    let (progress, _) = run(gpu, &unknowns, method, at_most(iterations));

    let mut expected: Vec<f64> = start.iter().map(|&x| x.into()).collect();
    let quietly = |_: &_| ControlFlow::Continue(());
    let twin = minimize(&EXACT, &mut expected, method, at_most(iterations), quietly).unwrap();
    assert_eq!(
        (progress.iterations, progress.evaluations),
        (iterations, twin.progress.evaluations)
    );
    let found: Vec<_> = unknowns.iter().flat_map(|tensor| read(gpu, tensor.values())).collect();
    assert_close(&found, expected, 1e-3);
    let guards = read(gpu, &whole).into_iter().filter(|&word| word == GUARD).count();
    assert_eq!(guards as u64, whole.len - 2 * start.len() as u64);
}

#[test]
fn several_ragged_tensors_follow_the_reference() {
    for method in methods() {
        follows_the_reference(&GPU, &[2, 38, 0, 64, 6], method, 4);
    }
}

#[test]
fn a_history_that_wraps_around_follows_the_reference() {
    for (pairs, iterations) in [(1, 6), (3, 10), (Lbfgs::MAX_PAIRS, 14)] {
        follows_the_reference(&GPU, &[5000], Lbfgs { pairs }.into(), iterations);
    }
}

#[test]
fn vectors_longer_than_a_binding_follow_the_reference() {
    let gpu = open(wgpu::Limits {
        max_storage_buffer_binding_size: 600 << 10,
        max_compute_workgroups_per_dimension: 13,
        ..Default::default()
    });
    follows_the_reference(&gpu, &[160_002], NewtonCg::default().into(), 2);
    follows_the_reference(&gpu, &[160_002], Lbfgs::default().into(), 4);
}

#[test]
fn how_often_cg_reads_back_changes_no_bit() {
    let [(often, often_cost), (seldom, seldom_cost)] = [1, 16].map(|products_per_readback| {
        let x = [unknowns_at(&GPU, &scattered_start(3000))];
        let method = NewtonCg { products_per_readback, ..NewtonCg::default() };
        let (_, cost) = run(&GPU, &x, method.into(), at_most(5));
        (read(&GPU, x[0].values()), cost)
    });
    assert_eq!(often, seldom);
    assert!(seldom_cost.readbacks < often_cost.readbacks);
}

#[test]
fn lbfgs_costs_the_same_dispatches_for_any_history_and_one_readback_an_evaluation() {
    let dispatches = [2, 10, 32].map(|pairs| {
        let x = [unknowns_at(&GPU, &scattered_start(600_000))];
        // The first three iterations are the same for all, so their evaluations are too.
        let (progress, cost) = run(&GPU, &x, Lbfgs { pairs }.into(), at_most(3));
        assert_eq!((cost.readbacks, cost.vectors), (progress.evaluations, 2 * pairs + 5));
        cost.dispatches
    });
    assert_eq!(dispatches, [dispatches[0]; 3]);
}

fn assert_lbfgs_saves_bytes(unknowns: usize) {
    let bench = pollster::block_on(LbfgsBench::new(&GPU, unknowns, Lbfgs::default()));
    let work = bench.unwrap().work();
    println!("{work:?}");
    let history_twice = 40.0 * 4.0 * work.unknowns as f64;
    assert!((history_twice..=0.6 * work.textbook_bytes).contains(&work.bytes_moved));
    assert!(work.vectors_held <= 2 * work.pairs + 5);
}

#[test]
fn lbfgs_moves_at_most_60_percent_of_the_textbook_bytes() {
    assert_lbfgs_saves_bytes(1 << 16);
}

#[test]
#[ignore = "slow on a software driver; `.ci/run full_size` runs it"]
fn at_full_size_lbfgs_does_so_on_4m_unknowns() {
    assert_lbfgs_saves_bytes(4 << 20);
}

#[test]
fn the_rows_of_validate_hold() {
    let cases = ["newton", "newton_cg", "lbfgs"].map(|name| cases(Some(name), Preset::F32, None));
    let cases: Vec<_> = cases.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(cases.len(), 4);
    for case in cases {
        let finding = pollster::block_on(case.run(&GPU)).unwrap();
        assert_eq!(finding.verdict, Verdict::Holds, "{}: {finding:?}", case.name);
    }
}
