//! Times L-BFGS iterations against a kernel that only moves as many bytes.

use super::newton_cases::SolverCase;
use super::{Finding, Rosenbrock, Verdict, median};
use crate::device::Dispatch;
use crate::newton::space::{METHOD_SLOTS, Needs, Space, Sweep};
use crate::newton::{Lbfgs, Progress, Solver, Stopping, wgsl};
use crate::{Arena, Error, Gpu, Result, View};
use serde::Serialize;
use std::ops::ControlFlow;
use std::time::Duration;
use web_time::Instant;

/// The iterations timed in a round, once the history is full.
const TIMED: u32 = 10;

/// L-BFGS on [`Rosenbrock`]'s function, from a start at which no two neighbouring pairs agree.
pub struct LbfgsBench {
    gpu: Gpu,
    options: Lbfgs,
    solver: Solver<'static>,
    values: View,
    start: Vec<f32>,
    floor: Space,
    /// Sweeps that move as many vectors as an iteration does.
    floor_sweeps: Vec<Dispatch>,
    work: LbfgsWork,
}

/// What an iteration does once the history is full, on average. None of it depends on timing.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LbfgsWork {
    /// The number of unknowns.
    pub unknowns: u64,
    /// The history's length.
    pub pairs: u32,
    /// Vectors held, with the values and the gradient.
    pub vectors_held: u32,
    /// Evaluations, each with one readback.
    pub evaluations: f64,
    /// The solver's dispatches.
    pub dispatches: f64,
    /// Bytes that the solver moves, line search included.
    pub bytes_moved: f64,
    /// Bytes of the textbook two-loop recursion alone: two inner products and two scaled additions
    /// for each pair, and one scaling.
    pub textbook_bytes: f64,
}

/// The median times of some rounds, with the work that was timed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LbfgsTiming {
    /// The adapter.
    pub adapter: String,
    /// What an iteration does.
    #[serde(flatten)]
    pub work: LbfgsWork,
    /// One iteration, with its evaluations.
    pub iteration_ms: f64,
    /// Only moving the bytes of both.
    pub floor_ms: f64,
}

impl LbfgsBench {
    /// Checks a small run against the reference, then allocates and warms up. `unknowns` must be even.
    pub async fn new(gpu: &Gpu, unknowns: usize, options: Lbfgs) -> Result<Self> {
        let check = SolverCase { method: options.into(), iterations: 6 };
        let Finding { params, state, tolerance, verdict } = check.run(gpu, 5002).await?;
        if verdict != Verdict::Holds {
            return Err(Error::WrongResult { error: params.max(state), tolerance });
        }
        let tensors = Arena::new(gpu, [("unknowns", [unknowns])])?.tensors();
        let problem = Rosenbrock { products: false }.problem(gpu, &tensors)?;
        let (pairs, slots) = (options.pairs, 2 * options.pairs);
        let mut bench = Self {
            gpu: gpu.clone(),
            options,
            solver: Solver::new(gpu, problem, options)?,
            values: tensors[0].values().clone(),
            start: (0..unknowns).map(|index| (index % 1009) as f32 / 336.0 - 1.5).collect(),
            floor: Space::new(
                gpu,
                &tensors,
                Needs { slots, most_slots: slots, ..Needs::default() },
            )?,
            floor_sweeps: Vec::new(),
            work: LbfgsWork::default(),
        };

        // Runs repeat exactly, so the difference of two is the work of the timed iterations.
        let (filled, _) = bench.run(pairs).await?;
        let before = bench.solver.cost();
        let (ended, _) = bench.run(pairs + TIMED).await?;
        let after = bench.solver.cost();
        let each = |before: u64, after: u64| (after - before) as f64 / f64::from(TIMED);
        let vector_bytes = 4.0 * unknowns as f64;
        bench.work = LbfgsWork {
            unknowns: unknowns as u64,
            pairs,
            vectors_held: after.vectors,
            evaluations: each(filled.evaluations, ended.evaluations),
            dispatches: each(before.dispatches, after.dispatches),
            bytes_moved: each(before.bytes_moved, after.bytes_moved),
            textbook_bytes: f64::from(10 * pairs + 2) * vector_bytes,
        };

        // An evaluation reads the values and writes the gradient.
        let mut left =
            (bench.work.bytes_moved / vector_bytes + 2.0 * bench.work.evaluations) as u32;
        while left > 0 {
            let argument = left.min(METHOD_SLOTS + slots);
            let sweep = Sweep { source: &[wgsl!("vector/floor")], argument, ..Sweep::default() };
            bench.floor_sweeps.extend(bench.floor.prepare(sweep)?);
            left -= argument;
        }
        bench.floor().await?;
        Ok(bench)
    }

    /// The work of an iteration.
    pub fn work(&self) -> LbfgsWork {
        self.work
    }

    /// Fills the history afresh, and gives the mean time of the next few iterations.
    pub async fn iteration(&mut self) -> Result<Duration> {
        Ok(self.run(self.options.pairs + TIMED).await?.1 / TIMED)
    }

    /// The mean time to move an iteration's bytes and wait once.
    pub async fn floor(&mut self) -> Result<Duration> {
        let start = Instant::now();
        for _ in 0..TIMED {
            self.floor.record(&self.floor_sweeps, 0);
            self.floor.read(&[]).await?;
        }
        Ok(start.elapsed() / TIMED)
    }

    /// Times iterations and the floor in turn: at least three rounds, and then until `budget` is
    /// spent.
    pub async fn measure(&mut self, budget: Duration) -> Result<LbfgsTiming> {
        let (began, mut iterations, mut floors) = (Instant::now(), Vec::new(), Vec::new());
        while iterations.len() < 3 || began.elapsed() < budget {
            iterations.push(self.iteration().await?.as_secs_f64());
            floors.push(self.floor().await?.as_secs_f64());
        }
        let [iteration_ms, floor_ms] = [iterations, floors].map(|times| 1e3 * median(times));
        Ok(LbfgsTiming { adapter: self.gpu.describe(), work: self.work, iteration_ms, floor_ms })
    }

    /// Runs from the start, and gives the time since the history filled.
    async fn run(&mut self, max_iterations: u32) -> Result<(Progress, Duration)> {
        self.gpu.write(&self.values, &self.start)?;
        let (pairs, mut filled) = (self.options.pairs, Instant::now());
        let stopping = Stopping { max_iterations, gradient_tolerance: 0.0, loss_tolerance: 0.0 };
        let on_progress = |progress: &Progress| {
            if progress.iterations == pairs {
                filled = Instant::now();
            }
            ControlFlow::Continue(())
        };
        let report = self.solver.run(stopping, on_progress).await?;
        if report.progress.iterations < max_iterations {
            let problem =
                format!("is too few to time, as the run ended early ({report}); use more");
            return Err(Error::option("the L-BFGS benchmark", "unknowns", problem));
        }
        Ok((report.progress, filled.elapsed()))
    }
}

impl std::fmt::Debug for LbfgsBench {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("LbfgsBench").field("work", &self.work).finish_non_exhaustive()
    }
}
