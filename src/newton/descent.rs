//! The loop that every method runs: aim, search the line, report, and decide whether to stop. It
//! sees only scalars, so the GPU solvers and the reference share it.

use super::search::{Outcome, Sample, search};
use super::{Method, Newton, Progress, Report, Stop, Stopping};
use crate::Result;
use std::ops::ControlFlow;

/// Holds the vectors, and moves the unknowns as the loop asks.
pub(crate) trait Walker {
    /// The epsilon of the floats that hold the loss and the unknowns.
    const EPSILON: f64;

    /// Forgets any earlier run, and evaluates the unknowns where they are.
    async fn start(&mut self, gradient_tolerance: f64) -> Result<Sample>;

    /// Makes the last point evaluated the origin, and sets the method's direction from it. Returns
    /// false if the method has none to offer.
    async fn aim(&mut self, gradient_norm: f64, first_norm: f64) -> Result<bool>;

    /// Sets the direction to steepest descent, of length 1, and forgets any history.
    fn aim_downhill(&mut self);

    /// Evaluates the point `step` directions from the origin.
    async fn sample(&mut self, step: f64) -> Result<Sample>;

    /// Evaluations since the start: of the loss, and of the Hessian or its products.
    fn evaluations(&self) -> (u64, u64);
}

/// Runs to the end. The last point evaluated is the one reported.
pub(crate) async fn descend<W: Walker>(
    walker: &mut W,
    method: Method,
    stopping: Stopping,
    mut on_progress: impl FnMut(&Progress) -> ControlFlow<()>,
) -> Result<Report> {
    stopping.check()?;
    let plain = method == Method::Newton(Newton { plain: true });
    let mut here = walker.start(stopping.gradient_tolerance).await?;
    let first_norm = here.gradient_norm;
    let (mut iterations, mut small_changes, mut settled) = (0, 0, None);
    let progress = |walker: &W, here: &Sample, iterations| {
        let (evaluations, hessian_evaluations) = walker.evaluations();
        let Sample { loss, gradient_norm, step, .. } = *here;
        Progress { iterations, evaluations, hessian_evaluations, loss, gradient_norm, step }
    };

    let stop = loop {
        let cancelled = on_progress(&progress(walker, &here, iterations)).is_break();
        let stops = [
            (!here.is_finite()).then_some(Stop::NotFinite),
            here.flat.then_some(Stop::GradientTolerance),
            settled,
            cancelled.then_some(Stop::Cancelled),
            (iterations >= stopping.max_iterations).then_some(Stop::MaxIterations),
        ];
        if let Some(stop) = stops.into_iter().flatten().next() {
            break stop;
        }

        let aimed = walker.aim(here.gradient_norm, first_norm).await?;
        let taken = match plain {
            true => plain_step(walker, aimed).await?,
            false => searched_step(walker, aimed, here.loss).await?,
        };
        let (next, in_full) = match taken {
            ControlFlow::Continue(taken) => taken,
            ControlFlow::Break(stop) => {
                // Evaluating again leaves the caller's loss and gradient in step with the values.
                here = Sample { step: here.step, ..walker.sample(0.0).await? };
                break stop;
            }
        };
        let change = next.change(here.loss, W::EPSILON).abs();
        let small = in_full && change <= stopping.loss_tolerance * here.loss.abs();
        // One badly scaled step may gain little far from the minimum; the next has learnt from it.
        small_changes = if small { small_changes + 1 } else { 0 };
        if small_changes == 2 {
            settled = Some(Stop::LossTolerance);
        } else if plain && next.line.direction_norm <= W::EPSILON * next.line.origin_norm {
            settled = Some(Stop::Precision);
        }
        (here, iterations) = (next, iterations + 1);
    };
    Ok(Report { stop, progress: progress(walker, &here, iterations) })
}

/// The new point, and whether the step was taken in full: one that was cut short says nothing of
/// convergence, however little it gained.
type Step = ControlFlow<Stop, (Sample, bool)>;

async fn plain_step(walker: &mut impl Walker, aimed: bool) -> Result<Step> {
    if !aimed {
        return Ok(ControlFlow::Break(Stop::SingularHessian));
    }
    let sample = walker.sample(1.0).await?;
    Ok(match sample.is_finite() {
        true => ControlFlow::Continue((sample, true)),
        false => ControlFlow::Break(Stop::NotFinite),
    })
}

async fn searched_step(walker: &mut impl Walker, aimed: bool, loss: f64) -> Result<Step> {
    let mut outcome = if aimed { search(walker, loss).await? } else { Outcome::Failed };
    if let Outcome::Failed = outcome {
        walker.aim_downhill();
        outcome = search(walker, loss).await?;
    }
    Ok(match outcome {
        Outcome::Wolfe(sample) => ControlFlow::Continue((sample, true)),
        Outcome::Lower(sample) => ControlFlow::Continue((sample, false)),
        Outcome::Precision => ControlFlow::Break(Stop::Precision),
        Outcome::Failed => ControlFlow::Break(Stop::SearchFailed),
    })
}
