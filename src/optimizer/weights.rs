//! Switching the weights that the parameters hold.

use super::{Entry, Optimizer};
use crate::device::{Dispatch, record};
use crate::shader::{TilePass, abi};
use crate::{Error, Result, wgpu};

/// Which weights the caller's parameter buffers hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weights {
    /// The ones that steps update.
    Training = 0,
    /// The ones that a schedule-free rule is evaluated with. For other rules, the training weights.
    Evaluation = 1,
    /// The moving average that [`Recipe::ema`](crate::Recipe::ema) keeps.
    Average = 2,
}

impl Optimizer {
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

    /// Makes sure of what [`check_training`](Self::check_training) assumes, since the switch back
    /// may have been dropped with its encoder. Only a step or a switch may write a destination.
    pub(crate) fn ensure_training(&mut self) -> Result<()> {
        let request = self.plan_switch_request(Weights::Training as u32)?;
        let switch =
            self.switch_passes(|entry| self.switches(entry) && !entry.tensor.has_destination())?;
        let mut encoder = self.gpu.encoder();
        record(&mut encoder, request.iter().chain(&switch));
        self.gpu.submit(encoder)
    }

    /// The dispatches that refresh each tensor's options and note the new `weights`, without a step.
    pub(super) fn plan_switch_request(&mut self, weights: u32) -> Result<Vec<Dispatch>> {
        self.plan_prepare(abi::Request {
            weights,
            lr_factor: self.lr_factor()? as f32,
            ..Default::default()
        })
    }

    /// Whether `entry` has other weights than its training ones.
    fn switches(&self, entry: &Entry) -> bool {
        entry.memory.average.is_some() || self.class(entry).rule.program.evaluates
    }

    pub(super) fn switch_passes(&self, chosen: impl Fn(&Entry) -> bool) -> Result<Vec<Dispatch>> {
        self.tile_at_rest(self.entries_where(chosen))?.dispatches(TilePass::Switch, None)
    }

    fn plan_switch(&mut self) -> Result<Vec<Dispatch>> {
        if self.cache.switch.is_none() {
            let chosen = |entry: &Entry| self.switches(entry) || entry.tensor.output.is_some();
            self.cache.switch = Some(self.switch_passes(chosen)?);
        }
        Ok(self.cache.switch.clone().unwrap_or_default())
    }
}
