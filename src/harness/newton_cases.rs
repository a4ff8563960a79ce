//! The cases of `wgpu-optim validate` for Newton's methods.

use super::compare::largest;
use super::validate::Subject;
use super::{Case, Finding, Rosenbrock, Sample, Shapes, Verdict};
use crate::newton::{Lbfgs, Method, Newton, NewtonCg, Progress, Solver, Stopping};
use crate::reference::newton::minimize;
use crate::{Arena, Gpu, Preset, Result};
use std::ops::ControlFlow;

/// Looser than a rule's: every step goes through an inverse of the curvature, which multiplies
/// f32's rounding by a condition number of some thousands.
const TOLERANCE: f64 = 2e-4;
/// The large case is no larger than this, since the reference holds a history in f64.
const MOST_UNKNOWNS: u64 = 1 << 20;

/// A few iterations of one method on Rosenbrock's function.
#[derive(Clone, Copy, Debug)]
pub(super) struct SolverCase {
    pub method: Method,
    pub iterations: u32,
}

/// The cases of every method, or of the one named. There are none in formats that round, unless
/// the method is named, when they run in f32 all the same.
pub(super) fn cases(
    only: Option<&str>,
    preset: Preset,
    large: Option<&Shapes>,
) -> Result<Vec<Case>> {
    let large = large.map(|shapes| shapes.params().clamp(2, MOST_UNKNOWNS) & !1);
    let rows: [(&str, Method, u32, Option<u64>); 6] = [
        ("newton", Newton::default().into(), 3, Some(202)),
        ("newton +plain", Newton { plain: true }.into(), 1, Some(202)),
        ("newton_cg", NewtonCg::default().into(), 3, Some(5002)),
        ("newton_cg", NewtonCg::default().into(), 2, large),
        ("lbfgs", Lbfgs { pairs: 3 }.into(), 8, Some(5002)),
        ("lbfgs", Lbfgs::default().into(), 4, large),
    ];
    let mut cases = Vec::new();
    for (name, method, iterations, unknowns) in rows {
        let wanted = match only {
            Some(only) => name.split(' ').take(1).any(|name| name.eq_ignore_ascii_case(only)),
            None => preset == Preset::F32,
        };
        if let Some(unknowns) = unknowns.filter(|_| wanted) {
            cases.push(Case {
                name: name.into(),
                preset: Preset::F32,
                shapes: unknowns.to_string().parse()?,
                all_stages: false,
                subject: Subject::Solver(SolverCase { method, iterations }),
            });
        }
    }
    Ok(cases)
}

impl SolverCase {
    /// Runs on `gpu` and on the CPU. The state that is compared is the loss after each iteration.
    pub async fn run(self, gpu: &Gpu, unknowns: u64) -> Result<Finding> {
        let mut random = fastrand::Rng::with_seed(unknowns);
        // Below the valley's floor, where the Hessian is definite, as a plain step needs.
        let mut pair = || [0.8 + 0.6 * random.f32(), 0.5 * random.f32()];
        let start: Vec<_> = (0..unknowns / 2).flat_map(|_| pair()).collect();
        let stopping = Stopping { max_iterations: self.iterations, ..Stopping::default() };
        let function = Rosenbrock { products: true };
        let tensors = Arena::new(gpu, [("unknowns", [start.len()])])?.tensors();
        gpu.write(tensors[0].values(), &start)?;

        let (mut found_losses, mut expected_losses) = (Vec::new(), Vec::new());
        let mut solver = Solver::new(gpu, function.problem(gpu, &tensors)?, self.method)?;
        let found = solver.run(stopping, note_in(&mut found_losses)).await?;
        let mut values: Vec<_> = start.iter().copied().map(f64::from).collect();
        let note = note_in(&mut expected_losses);
        let expected = minimize(&function, &mut values, self.method, stopping, note)?;

        let mut misses = Sample::default();
        misses.add(&gpu.read(tensors[0].values())?.await?, &values, Some(&start));
        let same_end = found.stop == expected.stop && found_losses.len() == expected_losses.len();
        let losses = found_losses.iter().zip(&expected_losses);
        let losses = losses.map(|(found, expected)| (found / expected - 1.0).abs());
        let state = largest(losses.chain((!same_end).then_some(f64::INFINITY)));
        let params = misses.worst();
        let holds = params <= TOLERANCE && state <= TOLERANCE;
        let verdict = if holds { Verdict::Holds } else { Verdict::Misses };
        Ok(Finding { params, state, tolerance: TOLERANCE, verdict })
    }
}

fn note_in(losses: &mut Vec<f64>) -> impl FnMut(&Progress) -> ControlFlow<()> {
    |progress| {
        losses.push(progress.loss);
        ControlFlow::Continue(())
    }
}
