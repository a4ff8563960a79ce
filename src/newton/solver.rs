//! A method bound to a problem on the GPU.

use super::cg::ConjugateGradients;
use super::dense::Factorization;
use super::descent::{Walker, descend};
use super::lbfgs::History;
use super::search::{Line, Sample};
use super::space::{GRADIENT, METHOD_ROWS, Needs, ORIGIN, Space, Sweep, gradients, values};
use super::{Cost, Method, Problem, Progress, Report, Stopping, wgsl};
use crate::device::Dispatch;
use crate::{Gpu, Result, View};
use std::ops::ControlFlow;

/// Minimizes a [`Problem`] in place. The [module's page](super) has an example.
pub struct Solver<'a> {
    method: Method,
    problem: Problem<'a>,
    space: Space,
    direction: Direction,
    advance: Vec<Dispatch>,
    measure: Vec<Dispatch>,
    keep: Vec<Dispatch>,
    downhill: Vec<Dispatch>,
    /// Whether this run has an origin yet.
    under_way: bool,
    hessian_evaluations: u64,
}

enum Direction {
    Newton(Factorization),
    NewtonCg(ConjugateGradients),
    Lbfgs(History),
}

impl<'a> Solver<'a> {
    /// Checks the problem, and allocates and compiles all that a run needs.
    pub fn new(gpu: &Gpu, problem: Problem<'a>, method: impl Into<Method>) -> Result<Self> {
        let method = method.into();
        method.check(problem.len())?;
        problem.check()?;
        let needs = match method {
            Method::Newton(_) => Needs::default(),
            Method::NewtonCg(_) => ConjugateGradients::NEEDS,
            Method::Lbfgs(options) => History::needs(options),
        };
        let space = Space::new(gpu, &problem.unknowns, needs)?;
        let direction = match method {
            Method::Newton(options) => {
                Direction::Newton(Factorization::new(&space, &problem, options)?)
            }
            Method::NewtonCg(options) => {
                Direction::NewtonCg(ConjugateGradients::new(&space, &problem, options)?)
            }
            Method::Lbfgs(options) => Direction::Lbfgs(History::new(&space, options)?),
        };
        let (values, gradients) = (values(&problem.unknowns), gradients(&problem.unknowns));
        let sweep = |kernel, views: &[&View], argument, totals| {
            space.prepare(Sweep { source: &[kernel], views, argument, totals })
        };
        let keep = [
            sweep(wgsl!("vector/keep"), &values, ORIGIN, 0..0)?,
            sweep(wgsl!("vector/keep"), &gradients, GRADIENT, 0..0)?,
        ];
        Ok(Self {
            advance: sweep(wgsl!("vector/advance"), &values, 0, 0..1)?,
            measure: sweep(wgsl!("vector/measure"), &gradients, 0, 1..2)?,
            downhill: sweep(wgsl!("vector/downhill"), &[], 0, 0..0)?,
            keep: keep.concat(),
            method,
            problem,
            space,
            direction,
            under_way: false,
            hessian_evaluations: 0,
        })
    }

    /// Minimizes, starting afresh from the values that the unknowns hold.
    ///
    /// `on_progress` is called at the start and after each iteration, and may end the run. Whenever
    /// it is called, and once a report is returned, the values, gradients and loss on the GPU are
    /// those of the point reported. After an error, or if the future is dropped, they may be those
    /// of a trial.
    pub async fn run(
        &mut self,
        stopping: Stopping,
        on_progress: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Report> {
        descend(self, self.method, stopping, on_progress).await
    }

    /// [`run`](Self::run) for programs without an executor.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn run_blocking(
        &mut self,
        stopping: Stopping,
        on_progress: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Report> {
        pollster::block_on(self.run(stopping, on_progress))
    }

    /// The vectors held, and the work of the last run.
    pub fn cost(&self) -> Cost {
        self.space.cost
    }

    async fn evaluate(&mut self, step: f64) -> Result<Sample> {
        let space = &mut self.space;
        self.problem.evaluate.record(&mut space.encoder);
        space.record(&self.measure, 2);
        let floats = space.read(&[space.rows(0..METHOD_ROWS), self.problem.loss.words()]).await?;
        let [origin_slope, direction, origin, moved, slope, gradient, steep, _, loss] =
            std::array::from_fn(|index| f64::from(floats[index]));
        Ok(Sample {
            line: Line {
                slope: origin_slope,
                direction_norm: direction.sqrt(),
                origin_norm: origin.sqrt(),
            },
            step,
            loss,
            slope,
            gradient_norm: gradient.sqrt(),
            // A gradient whose squares all underflow has no direction to offer.
            flat: steep == 0.0 || gradient == 0.0,
            moved: moved > 0.0,
        })
    }
}

impl Walker for Solver<'_> {
    const EPSILON: f64 = f32::EPSILON as f64;

    async fn start(&mut self, gradient_tolerance: f64) -> Result<Sample> {
        self.space.reset();
        self.space.controls.gradient_tolerance = gradient_tolerance as f32;
        self.problem.second_order().for_each(|recorder| recorder.calls = 0);
        (self.problem.evaluate.calls, self.hessian_evaluations, self.under_way) = (0, 0, false);
        self.evaluate(0.0).await
    }

    async fn aim(&mut self, gradient_norm: f64, first_norm: f64) -> Result<bool> {
        let Self { space, problem, .. } = self;
        space.controls.downhill_scale = gradient_norm.recip() as f32;
        if std::mem::replace(&mut self.under_way, true)
            && let Direction::Lbfgs(history) = &self.direction
        {
            history.make_room(space);
        }
        space.record(&self.keep, if space.controls.pairs_held > 0 { 8 } else { 4 });
        let aimed = match &self.direction {
            Direction::Newton(factorization) => factorization.aim(space, problem).await?,
            Direction::NewtonCg(solve) => {
                let goal = solve.options.residual_goal(gradient_norm, first_norm);
                space.controls.residual_goal = goal as f32;
                solve.aim(space, problem).await?;
                true
            }
            Direction::Lbfgs(history) => history.aim(space),
        };
        self.hessian_evaluations = problem.second_order().map(|recorder| recorder.calls).sum();
        Ok(aimed)
    }

    fn aim_downhill(&mut self) {
        self.space.controls.pairs_held = 0;
        self.space.record(&self.downhill, 2);
    }

    async fn sample(&mut self, step: f64) -> Result<Sample> {
        self.space.controls.step = step as f32;
        self.space.record(&self.advance, 4);
        self.evaluate(step).await
    }

    fn evaluations(&self) -> (u64, u64) {
        (self.problem.evaluate.calls, self.hessian_evaluations)
    }
}

impl std::fmt::Debug for Solver<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Solver").field("method", &self.method).finish_non_exhaustive()
    }
}
