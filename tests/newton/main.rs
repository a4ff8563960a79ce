//! Newton's methods on the GPU, as a user's program drives them.

#[path = "../../examples/common/mod.rs"]
mod common;
mod dense;
mod digits;
mod refusals;
mod rosenbrock;
mod search;
#[path = "../../examples/newton/shader.rs"]
mod shader;
#[path = "../../examples/newton/softmax.rs"]
mod softmax;

use std::ops::ControlFlow;
use std::sync::LazyLock;
use wgpu_optim::newton::{Lbfgs, Method, Newton, NewtonCg, Problem, Report, Solver, Stopping};
use wgpu_optim::{Dtype, Gpu, Tensor, View, wgpu};

static GPU: LazyLock<Gpu> = LazyLock::new(|| open(wgpu::Limits::default()));

fn open(limits: wgpu::Limits) -> Gpu {
    pollster::block_on(Gpu::open_with_limits(|_| limits)).unwrap()
}

fn methods() -> [Method; 3] {
    [Newton::default().into(), NewtonCg::default().into(), Lbfgs::default().into()]
}

fn view_of(gpu: &Gpu, values: &[f32]) -> View {
    let view = gpu.zeros(values.len() as u64, Dtype::F32).unwrap();
    gpu.write(&view, values).unwrap();
    view
}

fn unknowns_at(gpu: &Gpu, start: &[f32]) -> Tensor {
    let gradient = gpu.zeros(start.len() as u64, Dtype::F32).unwrap();
    Tensor::new("x", &[start.len()], view_of(gpu, start), gradient)
}

fn read(gpu: &Gpu, view: &View) -> Vec<f32> {
    gpu.read(view).unwrap().wait().unwrap()
}

fn at_most(max_iterations: u32) -> Stopping {
    Stopping { max_iterations, ..Stopping::default() }
}

fn solve(problem: Problem<'_>, method: impl Into<Method>, stopping: Stopping) -> Report {
    let mut solver = Solver::new(&GPU, problem, method).unwrap();
    solver.run_blocking(stopping, |_| ControlFlow::Continue(())).unwrap()
}

#[track_caller]
fn assert_close(found: &[f32], expected: impl IntoIterator<Item = f64>, tolerance: f64) {
    let expected: Vec<_> = expected.into_iter().collect();
    assert_eq!(found.len(), expected.len());
    for (index, (&found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (f64::from(found) - expected).abs() <= tolerance;
        assert!(close, "element {index} is {found}, not {expected} ± {tolerance}");
    }
}
