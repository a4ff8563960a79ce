//! Recording a step.

use super::{Optimizer, Weights};
use crate::device::record;
use crate::shader::abi;
use crate::{Error, LossScale, Result, wgpu};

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
        self.replaced_sums = None;
        self.note_destinations();
        Ok(())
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

    pub(super) fn note_destinations(&mut self) {
        if self.has_destinations {
            self.entries.iter_mut().for_each(|entry| entry.moved = entry.tensor.has_destination());
        }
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
