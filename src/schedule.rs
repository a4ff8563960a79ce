//! Factors on the learning rate that depend on the step.

use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::f64::consts::PI;
use std::sync::Arc;

/// A factor on every group's rate, for each step counted from 0. Skipped steps count too.
///
/// Where PyTorch has the same schedule, the values agree, with its absolute rates written as
/// factors. A schedule with a length holds its last value after it.
///
/// ```
/// use wgpu_optim::Schedule;
///
/// let schedule = Schedule::warmup(4).then(Schedule::cosine(100, 0.1));
/// assert_eq!([0, 3, 4, 104].map(|step| schedule.factor(step)), [0.25, 1.0, 1.0, 0.1]);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Schedule {
    phases: Vec<Phase>,
    /// The first argument that was out of range, and how.
    problem: Option<(&'static str, String)>,
}

#[derive(Clone)]
struct Phase {
    /// `None` if it has no end.
    steps: Option<u64>,
    /// The step whose factor holds from then on. A curve that comes to rest by itself needs none.
    last_step: u64,
    curve: Curve,
}

#[derive(Clone)]
enum Curve {
    OfStep(Arc<dyn Fn(u64) -> f64 + Send + Sync>),
    Plateau(Plateau),
}

/// The options of [`Schedule::plateau`], which are those of PyTorch's `ReduceLROnPlateau` with a
/// relative threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plateau {
    /// Multiplies the rate at each reduction. Default `0.1`.
    pub factor: f64,
    /// How many reports without improvement are tolerated. Default `10`.
    pub patience: u32,
    /// The relative change that counts as an improvement. Default `1e-4`.
    pub threshold: f64,
    /// How many reports after a reduction are not held against the patience. Default `0`.
    pub cooldown: u32,
    /// The least factor on the rate. Default `0`.
    pub min_factor: f64,
    /// Whether a higher metric is better.
    pub maximize: bool,
}

impl Default for Plateau {
    fn default() -> Self {
        Self {
            factor: 0.1,
            patience: 10,
            threshold: 1e-4,
            cooldown: 0,
            min_factor: 0.0,
            maximize: false,
        }
    }
}

/// How far `step` is through `steps`, from 0 to 1.
fn share(step: u64, steps: u64) -> f64 {
    if step >= steps { 1.0 } else { step as f64 / steps as f64 }
}

fn half_cosine(start: f64, end: f64, share: f64) -> f64 {
    end + (start - end) * (1.0 + (PI * share).cos()) / 2.0
}

impl Schedule {
    fn phase(steps: Option<u64>, curve: Curve) -> Self {
        Self { phases: vec![Phase { steps, last_step: u64::MAX, curve }], problem: None }
    }

    /// A curve that is level from `steps` on.
    fn ending(steps: u64, factor: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self {
        Self::phase(Some(steps), Curve::OfStep(Arc::new(factor)))
    }

    fn require(mut self, option: &'static str, value: f64, holds: bool, range: &str) -> Self {
        if !(holds && value.is_finite()) {
            self.problem.get_or_insert_with(|| (option, format!("is {value}; use {range}")));
        }
        self
    }

    fn non_negative(self, option: &'static str, value: f64) -> Self {
        self.require(option, value, value >= 0.0, "a finite value of 0 or more")
    }

    /// Any function of the step, as `LambdaLR`. A negative or non-finite factor makes that step
    /// return an error.
    pub fn from_fn(factor: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self {
        Self::phase(None, Curve::OfStep(Arc::new(factor)))
    }

    /// Always 1.
    pub fn constant() -> Self {
        Self::from_fn(|_| 1.0)
    }

    /// `1/steps`, `2/steps` and so on up to 1, so that no step has a rate of zero.
    pub fn warmup(steps: u64) -> Self {
        Self::ending(steps, move |step| share(step.saturating_add(1), steps))
    }

    /// A straight line from `start` to `end`, as `LinearLR`.
    pub fn linear(steps: u64, start: f64, end: f64) -> Self {
        let line = Self::ending(steps, move |step| {
            start * (1.0 - share(step, steps)) + end * share(step, steps)
        });
        line.non_negative("start", start).non_negative("end", end)
    }

    /// Half a cosine from 1 to `end`, as `CosineAnnealingLR`, which would rise again afterwards.
    pub fn cosine(steps: u64, end: f64) -> Self {
        Self::ending(steps, move |step| half_cosine(1.0, end, share(step, steps)))
            .non_negative("end", end)
    }

    /// [`cosine`](Self::cosine) over and over, each period `growth` times as long as the last, as
    /// `CosineAnnealingWarmRestarts`.
    pub fn cosine_restarts(first_period: u64, growth: u64, end: f64) -> Self {
        let curve = move |mut step: u64| {
            let mut period = first_period.max(1);
            while growth > 1 && step >= period {
                (step, period) = (step - period, period.saturating_mul(growth));
            }
            half_cosine(1.0, end, share(step % period, period))
        };
        Self::from_fn(curve)
            .require("first_period", first_period as f64, first_period > 0, "1 or more")
            .require("growth", growth as f64, growth > 0, "1 or more")
            .non_negative("end", end)
    }

    /// Multiplies by `gamma` every `every` steps, as `StepLR`.
    pub fn step(every: u64, gamma: f64) -> Self {
        Self::from_fn(move |step| gamma.powf((step / every.max(1)) as f64))
            .require("every", every as f64, every > 0, "1 or more")
            .non_negative("gamma", gamma)
    }

    /// Multiplies by `gamma` at every step, as `ExponentialLR`.
    pub fn exponential(gamma: f64) -> Self {
        Self::step(1, gamma)
    }

    /// `(1 − step/steps)^power`, as `PolynomialLR`.
    pub fn polynomial(steps: u64, power: f64) -> Self {
        Self::ending(steps, move |step| (1.0 - share(step, steps)).powf(power))
            .non_negative("power", power)
    }

    /// A cosine from `start` up to 1 over the share `rising` of the steps, and another down to
    /// `end`. `OneCycleLR`'s defaults are 0.3, 0.04 and 4e-6. The momentum is not cycled.
    pub fn one_cycle(steps: u64, rising: f64, start: f64, end: f64) -> Self {
        let (peak, last) = (rising * steps as f64 - 1.0, steps as f64 - 1.0);
        let curve = move |step: u64| match step as f64 {
            step if step < peak => half_cosine(start, 1.0, step / peak),
            step if step < last => half_cosine(1.0, end, (step - peak) / (last - peak)),
            _ => end,
        };
        Self::ending(steps, curve)
            .require("rising", rising, (0.0..1.0).contains(&rising), "a value in [0, 1)")
            .non_negative("start", start)
            .non_negative("end", end)
    }

    /// A [`warmup`](Self::warmup), a stretch at 1, and a straight line down to `end`.
    pub fn warmup_stable_decay(warmup: u64, stable: u64, decay: u64, end: f64) -> Self {
        Self::warmup(warmup)
            .then(Self::constant().lasting(stable))
            .then(Self::linear(decay, 1.0, end))
    }

    /// Falls whenever the metric given to [`Optimizer::report_metric`](crate::Optimizer::report_metric)
    /// stops improving, as `ReduceLROnPlateau`.
    pub fn plateau(options: Plateau) -> Self {
        Self::phase(None, Curve::Plateau(options))
            .require(
                "factor",
                options.factor,
                (0.0..1.0).contains(&options.factor),
                "a value in [0, 1)",
            )
            .non_negative("threshold", options.threshold)
            .non_negative("min_factor", options.min_factor)
    }

    /// Ends the last phase after `steps`, so that another can follow it.
    pub fn lasting(mut self, steps: u64) -> Self {
        if let Some(last) = self.phases.last_mut() {
            if last.steps.is_none_or(|own| steps < own) {
                last.last_step = steps.saturating_sub(1);
            }
            last.steps = Some(steps);
        }
        self
    }

    /// Goes on with `next`, from its step 0, as `SequentialLR`.
    pub fn then(mut self, next: Self) -> Self {
        if self.phases.iter().any(|phase| phase.steps.is_none()) {
            self.problem.get_or_insert((
                "then",
                "follows a phase that never ends; give that phase a length with `lasting`".into(),
            ));
        }
        self.phases.extend(next.phases);
        Self { problem: self.problem.or(next.problem), ..self }
    }

    /// The factor at `step`, before any reduction on a plateau.
    pub fn factor(&self, step: u64) -> f64 {
        match self.locate(step) {
            (_, Curve::OfStep(curve), step) => curve(step),
            (_, Curve::Plateau(_), _) => 1.0,
        }
    }

    /// The phase that holds `step`: its index, its curve, and the step counted from its start.
    fn locate(&self, mut step: u64) -> (usize, &Curve, u64) {
        let mut index = 0;
        while let Some(steps) =
            self.phases[index].steps.filter(|&steps| step >= steps && index + 1 < self.phases.len())
        {
            (index, step) = (index + 1, step - steps);
        }
        let Phase { last_step, curve, .. } = &self.phases[index];
        (index, curve, step.min(*last_step))
    }

    pub(crate) fn check(&self) -> Result<()> {
        match &self.problem {
            Some((option, problem)) => Err(Error::option("the schedule", *option, problem)),
            None => Ok(()),
        }
    }
}

impl std::fmt::Debug for Schedule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let lengths: Vec<_> = self.phases.iter().map(|phase| phase.steps).collect();
        formatter.debug_struct("Schedule").field("phase_lengths", &lengths).finish_non_exhaustive()
    }
}

/// Where a run stands in its schedule.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub step: u64,
    #[serde(default)]
    plateau: Option<PlateauState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct PlateauState {
    phase: usize,
    factor: f64,
    best: Option<f64>,
    bad_reports: u32,
    cooldown: u32,
}

impl Position {
    pub fn at(step: u64) -> Self {
        Self { step, plateau: None }
    }

    /// The factor for the next step.
    pub fn factor(&self, schedule: &Schedule) -> Result<f64> {
        let reached = self.plateau.filter(|state| state.phase == schedule.locate(self.step).0);
        let factor = schedule.factor(self.step) * reached.map_or(1.0, |state| state.factor);
        if !(factor >= 0.0 && (factor as f32).is_finite()) {
            let problem =
                format!("is {factor} at step {}; make it finite and 0 or more", self.step);
            return Err(Error::option("the schedule", "factor", problem));
        }
        Ok(factor)
    }

    /// Tells a plateau phase the latest metric. One that is not finite is no improvement.
    pub fn report(&mut self, schedule: &Schedule, metric: f64) {
        let (phase, Curve::Plateau(options), _) = schedule.locate(self.step) else { return };
        let fresh = PlateauState { phase, factor: 1.0, best: None, bad_reports: 0, cooldown: 0 };
        let mut state = self.plateau.filter(|state| state.phase == phase).unwrap_or(fresh);
        let beats = |best: f64| {
            if options.maximize {
                metric > best * (1.0 + options.threshold)
            } else {
                metric < best * (1.0 - options.threshold)
            }
        };
        if metric.is_finite() && state.best.is_none_or(beats) {
            (state.best, state.bad_reports) = (Some(metric), 0);
        } else {
            state.bad_reports += 1;
        }
        if state.cooldown > 0 {
            (state.cooldown, state.bad_reports) = (state.cooldown - 1, 0);
        }
        if state.bad_reports > options.patience {
            state.factor =
                (state.factor * options.factor).max(options.min_factor).min(state.factor);
            (state.cooldown, state.bad_reports) = (options.cooldown, 0);
        }
        self.plateau = Some(state);
    }
}
