//! Bad input gets an error that names the cause, before any of the caller's code runs.

use crate::{GPU, unknowns_at, view_of};
use std::ops::ControlFlow;
use wgpu_optim::newton::{Lbfgs, Method, Newton, NewtonCg, Problem, Solver, Stopping};
use wgpu_optim::{Dtype, Tensor, View, wgpu};

fn never(_: &mut wgpu::CommandEncoder) {
    panic!("a refused problem was evaluated");
}

fn zeros(len: usize) -> View {
    view_of(&GPU, &vec![0.0; len])
}

fn tensor(len: usize) -> Tensor {
    unknowns_at(&GPU, &vec![0.0; len])
}

fn over(unknowns: Tensor) -> Problem<'static> {
    Problem::new([unknowns], &zeros(1), never)
}

#[track_caller]
fn refused(problem: Problem<'_>, method: impl Into<Method>, words: &str) {
    let message = Solver::new(&GPU, problem, method).unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn dense_newton_points_to_the_next_method() {
    refused(over(tensor(4097)), Newton::default(), "4097, past the limit of 4096; use `NewtonCg`");
    refused(over(tensor(3)), Newton::default(), "call `with_hessian`");
}

#[test]
fn bad_views_are_refused() {
    let (x, method) = (tensor(4), Lbfgs::default());
    let plain = || over(x.clone());
    refused(Problem::new([], &zeros(1), never), method, "is empty");
    refused(over(x.clone().with_grad(None)), method, "has no gradient");
    refused(over(x.clone().with_grad(zeros(4).with_dtype(Dtype::Bf16))), method, "is not f32");
    refused(over(x.clone().with_grad(x.values().clone())), method, "overlap");
    refused(over(x.clone().with_destination(zeros(4))), method, "cannot honour");
    refused(Problem::new([x.clone()], &zeros(2), never), method, "the loss: found 2");
    refused(Problem::new([x.clone()], &x.values().slice(1..2), never), method, "overlap");
    refused(plain().with_hessian(&zeros(15), never), method, "where 16 are needed");
    refused(plain().with_products([], never), method, "the list of operands");
    refused(plain().with_products([tensor(5)], never), method, "where 4 are needed");
    refused(plain().with_products([x.clone()], never), method, "overlap");
}

#[test]
fn bad_options_are_refused() {
    let (plain, cg) = (|| over(tensor(2)), NewtonCg::default());
    refused(plain(), Lbfgs { pairs: 0 }, "`pairs` of L-BFGS must be from 1 to 32");
    refused(plain(), Lbfgs { pairs: u32::MAX }, "`pairs`");
    refused(plain(), NewtonCg { forcing: f64::NAN, ..cg }, "`forcing`");
    refused(plain(), NewtonCg { max_products: 0, ..cg }, "`max_products`");
    refused(plain(), NewtonCg { products_per_readback: 0, ..cg }, "`products_per_readback`");

    let stopping = Stopping { loss_tolerance: f64::NAN, ..Stopping::default() };
    let mut solver = Solver::new(&GPU, plain(), cg).unwrap();
    let error = solver.run_blocking(stopping, |_| ControlFlow::Continue(())).unwrap_err();
    assert!(error.to_string().contains("`loss_tolerance`"), "{error}");
}

#[test]
fn a_mistake_in_the_callers_commands_is_an_error() {
    let (x, loss) = (tensor(2), zeros(1));
    let past_the_end =
        |encoder: &mut wgpu::CommandEncoder| encoder.clear_buffer(&loss.buffer, 64, None);
    let mut solver =
        Solver::new(&GPU, Problem::new([x], &loss, past_the_end), Lbfgs::default()).unwrap();
    let result = solver.run_blocking(Stopping::default(), |_| ControlFlow::Continue(()));
    assert!(matches!(result, Err(wgpu_optim::Error::Wgpu(_))), "{result:?}");
}
