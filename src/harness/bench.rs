//! Times a workload beside its floor, after checking its result.

use super::floor::floor;
use super::validate::standard;
use super::{Layout, Picking, Sample, Workload, gradient, median, starting_values};
use crate::device::{Dispatch, record};
use crate::{
    Error, Gpu, LossScale, Optimizer, Recipe, Result, Rows, Tensor, Tuning, View, reference,
};
use std::time::Duration;
use web_time::Instant;

/// The reference checks about this many elements, since it is slow and large.
const CHECKED_ELEMENTS: u64 = 1 << 20;
const CHECKED_STEPS: u32 = 2;
/// Short steps are timed in batches this long, so that the wait at the end hardly counts.
const BATCH: Duration = Duration::from_millis(30);

/// The figures of one workload.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The adapter's name, driver and backend.
    pub adapter: String,
    /// The rule's name.
    pub rule: String,
    /// The shapes, as given.
    pub shapes: String,
    /// The preset's name.
    pub formats: &'static str,
    /// Where the tensors lay.
    pub layout: Layout,
    /// The kernels' shape.
    #[doc(hidden)]
    pub tuning: Tuning,
    /// Elements in all tensors.
    pub params: u64,
    /// The number of tensors.
    pub tensors: usize,
    /// The median time of a step, from recording it to its end.
    pub step_ms: f64,
    /// The same for a kernel that only moves the step's bytes through flat buffers.
    pub floor_ms: f64,
    /// Bytes that a step reads and writes.
    pub bytes_per_param: f64,
    /// Bytes held, with the parameters and gradients.
    pub memory_per_param: f64,
    /// Dispatches in a step.
    pub dispatches: usize,
    /// The median host time in `step`, and in `rebind` if that is called.
    pub record_us: f64,
    /// The time to build the optimizer.
    pub build_ms: f64,
    /// The time of its first step.
    pub first_step_ms: f64,
    /// For Muon: the operations of three full matrix products an iteration, over the step's time.
    pub gflops: Option<f64>,
    /// The checked parameters' error against the reference.
    pub error: f64,
}

/// A workload on a GPU, checked and ready to time.
#[derive(Debug)]
pub struct Bench {
    gpu: Gpu,
    /// The optimizer that is timed.
    pub optimizer: Optimizer,
    rebound: Option<Vec<Tensor>>,
    floor: Vec<Dispatch>,
    recordings: Vec<f64>,
    picked_share: f64,
    report: Report,
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// Picks random rows of `tensor`.
fn pick(gpu: &Gpu, tensor: &mut Tensor, picking: Picking) -> Result<Vec<bool>> {
    let (Picking::Mask(share) | Picking::List(share)) = picking;
    let mut random = fastrand::Rng::with_seed(tensor.len());
    let picked: Vec<_> = (0..tensor.row_count()).map(|_| random.f64() < share).collect();
    tensor.rows = Some(match picking {
        Picking::Mask(_) => {
            Rows::Mask(gpu.words(&picked.iter().map(|&picked| picked.into()).collect::<Vec<_>>())?)
        }
        Picking::List(_) => {
            let mut rows: Vec<u32> =
                (0..).zip(&picked).filter_map(|(row, picked)| picked.then_some(row)).collect();
            random.shuffle(&mut rows);
            Rows::List { indices: gpu.words(&rows)?, count: gpu.words(&[rows.len() as u32])? }
        }
    });
    Ok(picked)
}

/// The last rows of a tensor, as the reference follows them.
struct Checked {
    view: View,
    start: Vec<f32>,
    grad: Vec<f32>,
    twin: reference::Tensor,
}

/// How many of each tensor's last rows to check: the smallest tensors of each shape first, and all
/// of a tensor where the rule sums over it.
fn rows_to_check(tensors: &[Tensor], whole: bool) -> Vec<u64> {
    let mut order: Vec<_> = (0..tensors.len()).rev().collect();
    order.sort_by_key(|&index| (tensors[index].len(), tensors[index].shape()));
    order.dedup_by_key(|index| tensors[*index].shape());
    let (mut rows, mut left, mut has_matrix) = (vec![0; tensors.len()], CHECKED_ELEMENTS, false);
    for &index in &order {
        let tensor = &tensors[index];
        let (all, is_matrix) = (tensor.row_count(), tensor.shape.len() > 1);
        let is_first = left == CHECKED_ELEMENTS || (is_matrix && !has_matrix);
        rows[index] = match whole {
            true if tensor.len() <= left || is_first => all,
            true => 0,
            // An even number of rows is left out, so that 16-bit values start on a word.
            false => {
                all - (all.saturating_sub(
                    CHECKED_ELEMENTS / order.len() as u64 / tensor.row_len().max(1) + 1,
                ) & !1)
            }
        };
        (left, has_matrix) = (left.saturating_sub(tensor.len()), has_matrix || is_matrix);
    }
    rows
}

/// Fills the tensors. Returns the parts to check, the gradient norm, and the share that is picked.
fn fill(
    gpu: &Gpu,
    workload: &Workload,
    tensors: &mut [Tensor],
) -> Result<(Vec<Checked>, f64, f64)> {
    let scale = workload.loss_scale.unwrap_or(1.0);
    let checked_rows = rows_to_check(tensors, workload.rule.define().program.probes);
    let (mut checked, mut squares, mut picked_len) = (Vec::new(), 0.0, 0);
    for ((seed, tensor), rows) in (0..).zip(tensors).zip(checked_rows) {
        let (len, row_len, dtype) =
            (tensor.len(), tensor.row_len().max(1) as usize, tensor.values.dtype);
        let (start, grad) =
            (starting_values(len, dtype, seed), gradient(len, dtype, seed, 0, scale as f32));
        gpu.write(&tensor.values, &start)?;
        tensor.grad().map_or(Ok(()), |view| gpu.write(view, &grad))?;
        let picked = workload.picking.map(|picking| pick(gpu, tensor, picking)).transpose()?;
        for (_, row) in grad
            .chunks(row_len)
            .enumerate()
            .filter(|(row, _)| picked.as_ref().is_none_or(|picked| picked[*row]))
        {
            squares += row.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>();
            picked_len += row.len();
        }
        if rows > 0 {
            let (skipped, mut shape) =
                ((tensor.row_count() - rows) as usize, tensor.shape.to_vec());
            shape.iter_mut().take(1).for_each(|side| *side = rows as usize);
            let [start, grad] = [start, grad].map(|values| values[skipped * row_len..].to_vec());
            let mut twin = reference::Tensor::new(tensor.name(), &shape, &start);
            twin.picked_rows = picked.map(|picked| picked[skipped..].to_vec());
            checked.push(Checked {
                view: tensor.values.slice(len - start.len() as u64..len),
                start,
                grad,
                twin,
            });
        }
    }
    Ok((checked, squares.sqrt() / scale, picked_len as f64 / workload.shapes.params() as f64))
}

async fn check(
    gpu: &Gpu,
    mut recipe: Recipe,
    checked: &[Checked],
    grad_norm: f64,
) -> Result<Sample> {
    // The reference sees only some gradients, so the clipping of all of them goes in its loss scale.
    let factor =
        recipe.stages.clip_norm.take().map_or(1.0, |limit| (limit / (grad_norm + 1e-6)).min(1.0));
    recipe.stages.loss_scale = Some(LossScale::fixed(recipe.stages.first_scale() / factor));
    let mut reference =
        reference::Optimizer::new(&recipe, checked.iter().map(|part| part.twin.clone()))?;
    for _ in 0..CHECKED_STEPS {
        reference.step(&checked.iter().map(|part| Some(&part.grad[..])).collect::<Vec<_>>())?;
    }
    let mut sample = Sample::default();
    for (part, expected) in checked.iter().zip(reference.tensors()) {
        sample.add_rounded(
            &gpu.read(&part.view)?.await?,
            &expected.values,
            &part.start,
            part.view.dtype,
            CHECKED_STEPS,
        );
    }
    Ok(sample)
}

impl Bench {
    /// Allocates and fills the tensors, takes two steps, and checks them against the reference.
    pub async fn new(gpu: &Gpu, workload: &Workload) -> Result<Self> {
        let recipe = workload.recipe()?;
        let orthogonalizes = recipe.definitions()?[0].program.orthogonalizes;
        if orthogonalizes && !workload.shapes.tensors.iter().any(|(_, shape)| shape.len() == 2) {
            return Err(Error::option(
                "the benchmark",
                "shapes",
                "has no matrix for Muon; use a model, or COUNTxROWSxCOLUMNS",
            ));
        }
        let mut tensors =
            workload.layout.allocate(gpu, &workload.shapes, workload.preset.dtype())?;
        let (checked, grad_norm, picked_share) = fill(gpu, workload, &mut tensors)?;
        let mut grouped = recipe.clone();
        if workload.group_per_tensor {
            let (groups, _) = recipe.assign(
                &tensors.iter().map(|tensor| (tensor.name(), tensor.shape())).collect::<Vec<_>>(),
            )?;
            for (tensor, group) in tensors.iter().zip(groups) {
                grouped = grouped.group_of(
                    tensor.name(),
                    [tensor.name()],
                    recipe.groups[group].rule.clone(),
                );
            }
        }
        gpu.finished()?.await?;

        let began = Instant::now();
        let optimizer = Optimizer::new(gpu, &grouped, tensors.clone())?;
        let report = Report {
            build_ms: milliseconds(began.elapsed()),
            adapter: gpu.describe(),
            rule: workload.name.clone(),
            shapes: workload.shapes.label.clone(),
            formats: workload.preset.name(),
            layout: workload.layout,
            tuning: workload.tuning,
            params: workload.shapes.params(),
            tensors: tensors.len(),
            step_ms: 0.0,
            floor_ms: 0.0,
            bytes_per_param: 0.0,
            memory_per_param: 0.0,
            dispatches: 0,
            record_us: 0.0,
            first_step_ms: 0.0,
            gflops: None,
            error: 0.0,
        };
        let rebound = workload.rebind.then_some(tensors);
        let mut bench = Self {
            gpu: gpu.clone(),
            optimizer,
            rebound,
            floor: Vec::new(),
            recordings: Vec::new(),
            picked_share,
            report,
        };
        bench.report.first_step_ms = milliseconds(bench.time_steps(1).await?);
        bench.time_steps((CHECKED_STEPS - 1).into()).await?;

        let (measure, tolerance) = standard(workload.preset);
        bench.report.error = measure(&check(gpu, recipe, &checked, grad_norm).await?);
        if bench.report.error > tolerance {
            return Err(Error::WrongResult { error: bench.report.error, tolerance });
        }
        let footprint = bench.optimizer.footprint();
        let [read, written] = [footprint.bytes_read, footprint.bytes_written]
            .map(|bytes| (bytes as f64 * picked_share) as u64);
        bench.floor = floor(gpu, read, written)?;
        bench.time_floor(1).await?;
        Ok(bench)
    }

    /// The time to record, submit and finish `count` steps.
    pub async fn time_steps(&mut self, count: u64) -> Result<Duration> {
        self.recordings.clear();
        let began = Instant::now();
        for _ in 0..count {
            let (mut encoder, recording) = (self.gpu.encoder(), Instant::now());
            self.rebound
                .iter()
                .try_for_each(|tensors| self.optimizer.rebind(tensors.iter().cloned()))?;
            self.optimizer.step(&mut encoder)?;
            self.recordings.push(1e3 * milliseconds(recording.elapsed()));
            self.gpu.submit(encoder)?;
        }
        self.gpu.finished()?.await?;
        Ok(began.elapsed())
    }

    /// The same for the floor.
    pub async fn time_floor(&self, count: u64) -> Result<Duration> {
        let began = Instant::now();
        for _ in 0..count {
            let mut encoder = self.gpu.encoder();
            record(&mut encoder, &self.floor);
            self.gpu.submit(encoder)?;
        }
        self.gpu.finished()?.await?;
        Ok(began.elapsed())
    }

    /// Times steps and the floor in turn: at least three of each, and then until `budget` is spent.
    pub async fn measure(&mut self, budget: Duration) -> Result<Report> {
        let began = Instant::now();
        let mut count = 1;
        while count < 1024 && self.time_steps(count).await? < BATCH {
            count *= 2;
        }
        let (mut steps, mut floors, mut recordings) = (Vec::new(), Vec::new(), Vec::new());
        while steps.len() < 3 || began.elapsed() < budget {
            steps.push(milliseconds(self.time_steps(count).await?) / count as f64);
            recordings.append(&mut self.recordings);
            floors.push(milliseconds(self.time_floor(count).await?) / count as f64);
        }
        let (footprint, step_ms, operations) =
            (self.optimizer.footprint(), median(steps), self.matrix_operations());
        Ok(Report {
            step_ms,
            floor_ms: median(floors),
            record_us: median(recordings),
            bytes_per_param: (footprint.bytes_read + footprint.bytes_written) as f64
                * self.picked_share
                / footprint.params as f64,
            memory_per_param: footprint.bytes_held as f64 / footprint.params as f64,
            dispatches: footprint.dispatches,
            gflops: (operations > 0.0).then(|| operations / step_ms / 1e6),
            ..self.report.clone()
        })
    }

    fn matrix_operations(&self) -> f64 {
        let of_entry = |entry: &crate::optimizer::Entry| {
            let [rows, columns] = entry.tensor.matrix_sides().map(|side| side as f64);
            let (long, short) = (rows.max(columns), rows.min(columns));
            f64::from(self.optimizer.definitions[entry.group].newton_schulz_steps)
                * 2.0
                * short
                * short
                * (2.0 * long + short)
        };
        self.optimizer.entries.iter().map(of_entry).sum()
    }
}
