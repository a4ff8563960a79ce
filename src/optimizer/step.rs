//! Recording a step, and switching the weights that the parameters hold.

use super::{Array, Entry, Optimizer};
use crate::device::{Dispatch, record};
use crate::shader::{Binding, TilePass, abi};
use crate::{Error, LossScale, Result, wgpu};

/// Which weights the caller's parameter buffers hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weights {
    /// The ones that steps update.
    Training = 0,
    /// The ones that a schedule-free rule is evaluated with. For other rules, the training weights.
    Evaluation = 1,
    /// The moving average that [`Recipe::ema`](crate::Recipe::ema) keeps.
    Average = 2,
}

impl Optimizer {
    /// Records one step into `encoder`, with the options as they are now. It neither submits nor
    /// waits, so any number of steps can share an encoder.
    ///
    /// If it returns an error, nothing was recorded. If the encoder is dropped unsubmitted, the only
    /// trace of the step is that the schedule has moved on, as after a skipped step. A tensor with a
    /// destination must still be rebound.
    pub fn step(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        self.step_accumulated(encoder, 1)
    }

    /// As [`step`](Self::step), for gradients that are the sum of `micro_batches` backward passes:
    /// the step uses their mean. With [`Recipe::zero_grad`](crate::Recipe::zero_grad), it also
    /// readies them for the next sum.
    pub fn step_accumulated(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        micro_batches: u32,
    ) -> Result<()> {
        if micro_batches == 0 {
            return Err(Error::option("the step", "micro_batches", "is 0; use 1 or more"));
        }
        self.check_health()?;
        self.check_training()?;
        self.check_rebound()?;
        let mut begin = self.pending_begin()?;
        if !begin.is_empty() {
            begin.splice(0..0, self.plan_switch_request(abi::NONE)?);
        }
        let prepare = self.plan_prepare(self.step_request(micro_batches)?)?;
        let passes = self.plan_step(micro_batches)?;

        for slice in &passes.cleared {
            encoder.clear_buffer(&slice.buffer, slice.offset, Some(slice.size));
        }
        self.dispatches = record(
            encoder,
            begin.iter().chain(&passes.before_prepare).chain(&prepare).chain(&passes.after_prepare),
        );
        self.monitor.sample(encoder, &self.control, self.recipe.stages.max_skips_in_a_row);
        self.position.step += 1;
        self.note_destinations();
        Ok(())
    }

    /// Records putting `weights` in the parameters' place, to evaluate or export them. Switch back
    /// to [`Weights::Training`] before stepping or saving. Asking for the weights that are in place
    /// only refreshes the 16-bit [copies](crate::Tensor::with_copy).
    ///
    /// Switching back restores the training weights exactly, except that a schedule-free rule
    /// converts f32 weights in place, which rounds.
    pub fn use_weights(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        weights: Weights,
    ) -> Result<()> {
        if weights == Weights::Average && self.recipe.stages.ema.is_none() {
            return Err(Error::option(
                "the recipe",
                "ema",
                "is not set, so there is no average to use",
            ));
        }
        self.check_rebound()?;
        let dispatches =
            [self.plan_switch_request(weights as u32)?, self.pending_begin()?, self.plan_switch()?];
        record(encoder, dispatches.iter().flatten());
        self.weights = weights;
        self.note_destinations();
        Ok(())
    }

    pub(crate) fn check_training(&self) -> Result<()> {
        if self.weights == Weights::Training { Ok(()) } else { Err(Error::NotTraining) }
    }

    /// Checks that every tensor's view still holds its latest values.
    pub(crate) fn check_rebound(&self) -> Result<()> {
        match self.has_destinations.then(|| self.entries.iter().find(|entry| entry.moved)).flatten()
        {
            Some(entry) => Err(Error::unsupported(
                entry.tensor.name(),
                "was written to its destination; `rebind` it to where its values now lie",
            )),
            None => Ok(()),
        }
    }

    fn note_destinations(&mut self) {
        if self.has_destinations {
            self.entries.iter_mut().for_each(|entry| entry.moved = entry.tensor.has_destination());
        }
    }

    /// Starts the averages and state of `entries` from their parameters, whatever steps were taken.
    pub(super) fn plan_fresh_start<'a>(
        &'a self,
        entries: impl Iterator<Item = (usize, &'a Entry)>,
    ) -> Result<Vec<Dispatch>> {
        // To `begin`, these decisions say that no step was applied yet.
        let unbegun = self.gpu.uniform(&abi::Control::default())?;
        let tiled = self.tile_at_rest(entries.filter(|(_, entry)| self.begins(entry)))?;
        tiled.dispatches(TilePass::Begin, Some((Binding::Control, &unbegun)))
    }

    /// Gives the entries at `indices` the state and average that they would have before any step.
    pub(crate) fn start_afresh(&mut self, indices: &[usize]) -> Result<()> {
        if indices.is_empty() {
            return Ok(());
        }
        let (prepare, mut encoder) = (self.plan_switch_request(abi::NONE)?, self.gpu.encoder());
        let entries = || indices.iter().map(|&index| (index, &self.entries[index]));
        let state = entries()
            .flat_map(|(_, entry)| self.arrays(entry))
            .filter(|array| !Array::holds_weights(array.name));
        for slice in state
            .flat_map(|array| array.parts)
            .flat_map(|part| [Some(part.words), part.scales])
            .flatten()
        {
            encoder.clear_buffer(&slice.buffer, slice.offset, Some(slice.size));
        }
        record(&mut encoder, prepare.iter().chain(&self.plan_fresh_start(entries())?));
        self.gpu.submit(encoder)
    }

    /// Brings averages, state and copies in line with parameters that the host has just set.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        let begin = self.pending_begin()?;
        let copies = self.classes.iter().any(|class| class.form.copy.is_some());
        let switch = if copies { self.plan_switch()? } else { Vec::new() };
        if !(begin.is_empty() && switch.is_empty()) {
            let mut encoder = self.gpu.encoder();
            record(
                &mut encoder,
                [self.plan_switch_request(abi::NONE)?, begin, switch].iter().flatten(),
            );
            self.gpu.submit(encoder)?;
        }
        Ok(())
    }

    /// Only the GPU knows whether a step was applied, since encoders may be dropped. So the pass that
    /// starts things is recorded until the host hears of one; after that step, it does nothing.
    fn pending_begin(&mut self) -> Result<Vec<Dispatch>> {
        if self.monitor.has_begun() { Ok(Vec::new()) } else { self.plan_begin() }
    }

    /// The dispatches that refresh each tensor's options and note the new `weights`, without a step.
    pub(super) fn plan_switch_request(&mut self, weights: u32) -> Result<Vec<Dispatch>> {
        self.plan_prepare(abi::Request {
            weights,
            lr_factor: self.lr_factor()? as f32,
            ..Default::default()
        })
    }

    fn step_request(&self, micro_batches: u32) -> Result<abi::Request> {
        let stages = &self.recipe.stages;
        let scale = stages.loss_scale.unwrap_or(LossScale::fixed(1.0));
        // WGSL promises an accurate quotient only up to 2^126.
        let limit = |limit: Option<f64>| limit.unwrap_or(f64::MAX).min(1e37) as f32;
        Ok(abi::Request {
            is_step: 1,
            weights: abi::NONE,
            lr_factor: self.lr_factor()? as f32,
            micro_batches: micro_batches as f32,
            clip_value: limit(stages.clip_value),
            clip_norm: limit(stages.clip_norm),
            average_share: stages.ema.map_or(0.0, |decay| 1.0 - decay) as f32,
            max_skips: stages.max_skips_in_a_row,
            growth_factor: scale.growth_factor as f32,
            backoff_factor: scale.backoff_factor as f32,
            growth_interval: scale.growth_interval,
        })
    }

    fn check_health(&mut self) -> Result<()> {
        match self.monitor.news()? {
            Some(control) if control.weights != Weights::Training as u32 => Err(Error::NotTraining),
            Some(control) => Err(Error::TooManySkips {
                count: control.alarm_run,
                tensor: self.entries[control.bad_tensor as usize].tensor.name().into(),
            }),
            None => Ok(()),
        }
    }
}
