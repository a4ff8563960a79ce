//! Softmax regression on the digits, judged by the loss in f64.

use crate::common::digits::Digit;
use crate::softmax::{MINIMUM, Softmax, WEIGHTS};
use crate::{GPU, at_most, read, solve};
use std::ops::ControlFlow;
use wgpu_optim::newton::{Lbfgs, Method, Newton, NewtonCg, Problem, Stopping};
use wgpu_optim::reference::newton::{Objective, minimize};

struct Digits(Vec<Digit>);

impl Digits {
    fn load() -> Self {
        let digits = crate::common::digits::Digits::load();
        Self([digits.training, digits.held_out].concat())
    }
}

impl Objective for Digits {
    fn evaluate(&self, weights: &[f64]) -> (f64, Vec<f64>) {
        let mut loss = 0.0005 * weights.iter().map(|w| w * w).sum::<f64>();
        let mut gradient: Vec<_> = weights.iter().map(|w| 0.001 * w).collect();
        let share = 1.0 / self.0.len() as f64;
        for Digit { pixels, label } in &self.0 {
            let features: Vec<f64> =
                pixels.iter().map(|&pixel| pixel.into()).chain([1.0]).collect();
            let odds =
                |row: &[f64]| row.iter().zip(&features).map(|(w, x)| w * x).sum::<f64>().exp();
            let odds: Vec<_> = weights.chunks(65).map(odds).collect();
            let total: f64 = odds.iter().sum();
            loss -= share * (odds[*label as usize] / total).ln();
            for ((class, row), odds) in (0..).zip(gradient.chunks_mut(65)).zip(odds) {
                let error = share * (odds / total - f64::from(class == *label));
                row.iter_mut().zip(&features).for_each(|(slope, x)| *slope += error * x);
            }
        }
        (loss, gradient)
    }
}

fn reaches_the_minimum(problem: fn(&Softmax) -> Problem<'static>, method: Method, iterations: u32) {
    let digits = Digits::load();
    let samples = digits.0.iter().map(|digit| (&digit.pixels[..], digit.label));
    let model = Softmax::new(&GPU, samples).unwrap();
    let report = solve(problem(&model), method, at_most(iterations));
    let weights: Vec<f64> = read(&GPU, model.weights.values()).into_iter().map(f64::from).collect();
    let excess = digits.evaluate(&weights).0 / MINIMUM - 1.0;
    println!("{}: {excess:.1e} over the minimum; {report}", method.name());
    assert!(excess.abs() <= 1e-5);
}

#[test]
fn dense_newton_needs_at_most_12_iterations() {
    reaches_the_minimum(Softmax::second_order, Newton::default().into(), 12);
}

#[test]
fn newton_cg_needs_at_most_12_iterations() {
    reaches_the_minimum(Softmax::second_order, NewtonCg::default().into(), 12);
}

#[test]
fn newton_cg_by_differences_needs_at_most_12_iterations() {
    reaches_the_minimum(Softmax::first_order, NewtonCg::default().into(), 12);
}

#[test]
fn lbfgs_needs_at_most_70_iterations() {
    reaches_the_minimum(Softmax::first_order, Lbfgs::default().into(), 70);
}

#[test]
fn the_reference_finds_the_same_minimum() {
    let (mut weights, method) = (vec![0.0; WEIGHTS], NewtonCg::default());
    let quietly = |_: &_| ControlFlow::Continue(());
    let report = minimize(&Digits::load(), &mut weights, method, Stopping::default(), quietly);
    let report = report.unwrap();
    assert!(report.stop.converged() && (report.progress.loss - MINIMUM).abs() < 1e-10, "{report}");
}
