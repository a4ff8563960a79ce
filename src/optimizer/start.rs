//! Starting averages, copies and state from the parameters.

use super::{Array, Entry, Optimizer};
use crate::Result;
use crate::device::{Dispatch, record};
use crate::shader::{Binding, TilePass, abi};

impl Optimizer {
    /// Whether anything of `entry` starts from its parameters.
    fn begins(&self, entry: &Entry) -> bool {
        let class = self.class(entry);
        class.form.stages.averages || class.form.copy.is_some() || class.rule.program.starts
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
        let switch = self.switch_passes(|entry| entry.tensor.copy().is_some())?;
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
    pub(super) fn pending_begin(&mut self) -> Result<Vec<Dispatch>> {
        if self.monitor.has_begun() { Ok(Vec::new()) } else { self.plan_begin() }
    }

    fn plan_begin(&mut self) -> Result<Vec<Dispatch>> {
        if self.cache.begin.is_none() {
            let dispatches = self
                .tile_at_rest(self.entries_where(|entry| self.begins(entry)))?
                .dispatches(TilePass::Begin, None)?;
            self.cache.begin = Some(dispatches);
        }
        Ok(self.cache.begin.clone().unwrap_or_default())
    }
}
