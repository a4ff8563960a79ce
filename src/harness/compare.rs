//! Runs the GPU and the reference on the same random data, and measures how far apart they end.

use crate::{Dtype, Gpu, Optimizer, Recipe, Result, Tensor, reference};
use std::collections::BTreeMap;

/// Gradients are each element's own size times one of a few levels. Sign-based rules jump where a
/// sum is zero; with few levels, rounding cannot put the two sides on different sides of a jump.
const LEVELS: [f32; 8] = [1.0, 0.83, 0.61, 1.37, 0.47, -0.53, -0.71, 1.13];

/// Random parameters in `±0.05`, exact in `dtype`.
pub fn starting_values(len: u64, dtype: Dtype, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| dtype.decode(dtype.encode(0.1 * (random.f32() - 0.5)))).collect()
}

/// A random gradient for one `step`, times `scale` and exact in `dtype`. Each element has a steady
/// direction, noise, and a size between 0.01 and 1.
pub fn gradient(len: u64, dtype: Dtype, seed: u64, step: u32, scale: f32) -> Vec<f32> {
    let [mut steady, mut noise] =
        [0, step + 1].map(|stream| fastrand::Rng::with_seed(!seed ^ (u64::from(stream) << 40)));
    let element = |_| {
        let share = 2.0 * steady.f32() - 1.0;
        let size = (0.01 + 0.99 * share.powi(4)).copysign(share);
        dtype.decode(dtype.encode(scale * size * LEVELS[noise.u32(..) as usize % LEVELS.len()]))
    };
    (0..len).map(element).collect()
}

/// The largest of `values`, and infinity if one is NaN.
pub(super) fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values
        .fold(0.0, |largest, value| if value.is_nan() { f64::INFINITY } else { largest.max(value) })
}

/// The misses in one kind of array, beside the sizes that they are relative to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    largest_miss: f64,
    largest_size: f64,
    squared_misses: f64,
    squared_sizes: f64,
}

impl Sample {
    /// Takes in an array. Sizes are measured from `start`, or from zero.
    pub fn add(&mut self, found: &[f32], expected: &[f64], start: Option<&[f32]>) {
        let misses = || {
            found.iter().zip(expected).map(|(&found, expected)| (f64::from(found) - expected).abs())
        };
        let sizes = || {
            (0..).zip(expected).map(|(index, expected): (usize, _)| {
                (expected - start.map_or(0.0, |start| start[index].into())).abs()
            })
        };
        let wrong_length = (found.len() != expected.len()).then_some(f64::INFINITY);
        self.largest_miss = largest(misses().chain([self.largest_miss]).chain(wrong_length));
        self.largest_size = largest(sizes().chain([self.largest_size]));
        self.squared_misses += misses().chain(wrong_length).map(|miss| miss * miss).sum::<f64>();
        self.squared_sizes += sizes().map(|size| size * size).sum::<f64>();
    }

    /// As [`add`](Self::add), forgiving what `steps` roundings to `dtype` must cost. A clipped or
    /// sparse step may move a parameter by less than that.
    pub(super) fn add_rounded(
        &mut self,
        found: &[f32],
        expected: &[f64],
        start: &[f32],
        dtype: Dtype,
        steps: u32,
    ) {
        let last_place = f64::from(dtype.decode(dtype.encode(1.0) + 1) - 1.0);
        let forgiven =
            found.iter().zip(expected).zip(start).map(|((&found, &expected), &start)| {
                let slack = f64::from(steps) * last_place * expected.abs().max(start.abs().into());
                if (f64::from(found) - expected).abs() <= slack { found.into() } else { expected }
            });
        self.add(found, &forgiven.collect::<Vec<_>>(), Some(start));
    }

    fn ratio(miss: f64, size: f64) -> f64 {
        if miss == 0.0 { 0.0 } else { largest([miss / size].into_iter()) }
    }

    /// The largest miss over the largest size. It is infinite if anything was not finite.
    pub fn worst(&self) -> f64 {
        Self::ratio(self.largest_miss, self.largest_size)
    }

    /// The norm of the misses over the norm of the sizes, which suits formats that round at random.
    pub fn typical(&self) -> f64 {
        Self::ratio(self.squared_misses, self.squared_sizes).sqrt()
    }
}

/// How far the GPU is from the reference.
#[derive(Clone, Debug, Default)]
pub struct Errors {
    /// Relative to how far the parameters moved.
    pub params: Sample,
    /// Each state relative to its size, the average (`ema`) to how far it moved, and the `step`
    /// counts and `grad_norm`s.
    pub others: BTreeMap<&'static str, Sample>,
}

impl Errors {
    /// Takes in one tensor of `optimizer`, whose values began as `start`.
    pub async fn add(
        &mut self,
        optimizer: &Optimizer,
        expected: &reference::Tensor,
        start: &[f32],
    ) -> Result<()> {
        let (gpu, name) = (&optimizer.gpu, &expected.name);
        let values = &optimizer.entries[optimizer.index_of(name)?].tensor.values;
        self.params.add(&gpu.read(values)?.await?, &expected.values, Some(start));
        if let Ok(average) = optimizer.average(name) {
            self.others.entry("ema").or_default().add(
                &gpu.read(average)?.await?,
                &expected.average,
                Some(start),
            );
        }
        let state = optimizer.state(name)?.await?;
        self.others.entry("step").or_default().add(
            &[state.step as f32],
            &[expected.step.into()],
            None,
        );
        // The reference skips empty tensors, whose scalars mean nothing.
        for (name, found) in state.values.into_iter().filter(|_| !start.is_empty()) {
            let zeros =
                if expected.state.contains_key(name) { Vec::new() } else { vec![0.0; found.len()] };
            self.others.entry(name).or_default().add(
                &found,
                expected.state.get(name).unwrap_or(&zeros),
                None,
            );
        }
        Ok(())
    }

    /// The errors of the parameters, and of the worst other array, by `measure`.
    pub fn by(&self, measure: fn(&Sample) -> f64) -> [f64; 2] {
        [measure(&self.params), largest(self.others.values().map(measure))]
    }
}

/// Fills `tensors` and takes `steps` steps with both optimizers. `edit` may change each gradient,
/// given the step and the tensor's index.
pub async fn compare(
    gpu: &Gpu,
    recipe: &Recipe,
    tensors: &[Tensor],
    steps: u32,
    edit: impl Fn(u32, usize, &mut [f32]),
) -> Result<Errors> {
    let start = |index: usize| {
        starting_values(tensors[index].len(), tensors[index].values.dtype, index as u64)
    };
    let mut optimizer = Optimizer::new(gpu, recipe, tensors.to_vec())?;
    let mut twins = Vec::new();
    for (index, tensor) in tensors.iter().enumerate() {
        let values = start(index);
        gpu.write(&tensor.values, &values)?;
        let mut twin = reference::Tensor::new(tensor.name(), tensor.shape(), &values);
        twin.column_rates = tensor
            .column_rates
            .as_ref()
            .map(|rates| rates.iter().map(|&rate| rate.into()).collect());
        if let (Ok(view), Some(name)) = (
            optimizer.input(tensor.name()),
            optimizer.class(&optimizer.entries[index]).rule.program.input,
        ) {
            let input = gradient(view.len, Dtype::F32, index as u64, steps, 10.0);
            gpu.write(view, &input)?;
            twin.state.insert(name, input.into_iter().map(f64::from).collect());
        }
        twins.push(twin);
    }
    let mut reference = reference::Optimizer::new(recipe, twins)?;
    let (mut errors, mut scale) = (Errors::default(), recipe.stages.first_scale());
    for step in 0..steps {
        let mut grads = Vec::new();
        for (index, tensor) in tensors.iter().enumerate() {
            let mut grad = tensor
                .grad()
                .map(|view| gradient(view.len, view.dtype, index as u64, step, scale as f32));
            if let Some((view, grad)) = tensor.grad().zip(grad.as_mut()) {
                edit(step, index, grad);
                gpu.write(view, grad)?;
            }
            grads.push(grad);
        }
        let mut encoder = gpu.encoder();
        optimizer.step(&mut encoder)?;
        gpu.submit(encoder)?;
        let outcome = reference.step(&grads.iter().map(Option::as_deref).collect::<Vec<_>>())?;
        scale = outcome.loss_scale;
        if let Some(norm) = optimizer.statistics()?.await?.grad_norm.filter(|_| outcome.applied) {
            errors.others.entry("grad_norm").or_default().add(
                &[norm as f32],
                &[outcome.grad_norm],
                None,
            );
        }
    }
    for (index, expected) in reference.tensors().iter().enumerate() {
        errors.add(&optimizer, expected, &start(index)).await?;
    }
    Ok(errors)
}
