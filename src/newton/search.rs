//! A line search for the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6),
//! which copes with losses that are rounded or not finite.

use super::descent::Walker;
use crate::Result;

const SUFFICIENT_DECREASE: f64 = 1e-4;
const CURVATURE: f64 = 0.9;
const MAX_SAMPLES: usize = 25;
const MOST_GROWTH: f64 = 10.0;
/// Losses that differ by fewer epsilons than this may differ by rounding alone.
const LOSS_NOISE: f64 = 8.0;
/// A failed search is put down to rounding if it had fewer epsilons than this to gain.
const NEGLIGIBLE: f64 = 128.0;

/// The line from the last accepted point, its origin, along a direction.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Line {
    /// The loss's derivative at the origin.
    pub slope: f64,
    pub direction_norm: f64,
    pub origin_norm: f64,
}

/// What is known of one point on a line.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sample {
    pub line: Line,
    pub step: f64,
    pub loss: f64,
    pub slope: f64,
    pub gradient_norm: f64,
    /// Whether the gradient is within its tolerance.
    pub flat: bool,
    /// Whether the step, once rounded, changed any unknown.
    pub moved: bool,
}

impl Sample {
    pub fn is_finite(&self) -> bool {
        self.loss.is_finite() && self.gradient_norm.is_finite()
    }

    /// How the loss changed from `origin_loss`. Near a minimum, rounding swamps the difference of
    /// two losses long before it does the slopes, so their estimate is used wherever it agrees.
    pub fn change(&self, origin_loss: f64, epsilon: f64) -> f64 {
        let measured = self.loss - origin_loss;
        let estimated = self.step * (self.line.slope + self.slope) / 2.0;
        let agrees = (measured - estimated).abs() <= LOSS_NOISE * epsilon * origin_loss.abs();
        if agrees { estimated } else { measured }
    }
}

/// How a search ended. A sample in it is the walker's last.
pub(crate) enum Outcome {
    /// Both conditions hold.
    Wolfe(Sample),
    /// They never did, and this is the lowest loss found.
    Lower(Sample),
    /// Nothing lower was found, and rounding explains it.
    Precision,
    Failed,
}

/// An end of the bracket.
#[derive(Clone, Copy)]
struct End {
    step: f64,
    change: f64,
    slope: f64,
}

/// Searches the walker's line, starting with the whole step.
pub(crate) async fn search<W: Walker>(walker: &mut W, origin_loss: f64) -> Result<Outcome> {
    let mut sample = walker.sample(1.0).await?;
    let line = sample.line;
    if !(line.slope.is_finite() && line.slope < 0.0) {
        return Ok(Outcome::Failed);
    }
    let (mut low, mut high) = (End { step: 0.0, change: 0.0, slope: line.slope }, None::<End>);
    let mut lowest = (origin_loss - LOSS_NOISE * W::EPSILON * origin_loss.abs(), None);
    // How far off the line's minimum is, if the slopes show that there is one.
    let mut reach = None;

    for count in 1.. {
        let Sample { step, slope, .. } = sample;
        let finite = sample.is_finite() && slope.is_finite();
        let change = if finite { sample.change(origin_loss, W::EPSILON) } else { f64::INFINITY };
        if finite && sample.loss < lowest.0 {
            lowest = (sample.loss, Some(step));
        }
        let levels_off = slope >= 0.0 || (high.is_none() && sample.moved && slope > line.slope);
        if finite && levels_off {
            reach = Some(step * line.slope / (line.slope - slope));
        }

        let (here, before) = (End { step, change, slope }, low);
        // A step that rounds away says nothing of the loss, only that it was too short.
        let too_short = !sample.moved && high.is_none();
        if !too_short {
            if change > SUFFICIENT_DECREASE * step * line.slope || change >= low.change {
                high = Some(here);
            } else if slope.abs() <= -CURVATURE * line.slope {
                return Ok(Outcome::Wolfe(sample));
            } else {
                if slope * high.map_or(1.0, |high| high.step - step) >= 0.0 {
                    high = Some(low);
                }
                low = here;
            }
        }

        let next = match high {
            _ if count == MAX_SAMPLES => break,
            Some(_) if !sample.moved => break,
            Some(high) => interpolate(low, high),
            None if too_short => MOST_GROWTH * step,
            None => extrapolate(before, low),
        };
        sample = walker.sample(next).await?;
    }

    let negligible = NEGLIGIBLE * W::EPSILON;
    let unresolved = reach.is_some_and(|reach: f64| {
        -reach * line.slope <= negligible * origin_loss.abs()
            || reach * line.direction_norm <= negligible * line.origin_norm
    });
    Ok(match lowest.1 {
        Some(step) if step == sample.step => Outcome::Lower(sample),
        Some(step) => Outcome::Lower(walker.sample(step).await?),
        None if unresolved => Outcome::Precision,
        None => Outcome::Failed,
    })
}

/// The next step between the ends, kept away from both.
fn interpolate(low: End, high: End) -> f64 {
    let share = match high.change.is_finite() {
        true => cubic_minimum(low, high).map_or(0.5, |share| share.clamp(0.1, 0.9)),
        false => 0.1,
    };
    low.step + share * (high.step - low.step)
}

/// The next step beyond `far`, where the loss still falls steeply.
fn extrapolate(near: End, far: End) -> f64 {
    let ahead = cubic_minimum(near, far).filter(|share| *share > 1.0);
    near.step
        + ahead.map_or(MOST_GROWTH, |share| share.clamp(2.0, MOST_GROWTH)) * (far.step - near.step)
}

/// Where the cubic through both ends has its minimum, with `a` at 0 and `b` at 1.
fn cubic_minimum(a: End, b: End) -> Option<f64> {
    let width = b.step - a.step;
    let (a_slope, b_slope) = (a.slope * width, b.slope * width);
    let bend = a_slope + b_slope - 3.0 * (b.change - a.change);
    let root = (bend * bend - a_slope * b_slope).sqrt();
    Some(1.0 - (b_slope + root - bend) / (b_slope - a_slope + 2.0 * root)).filter(|x| x.is_finite())
}
