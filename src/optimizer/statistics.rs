//! What the optimizer can tell about its steps and its size.

use super::Optimizer;
use super::sums::Purpose;
use crate::device::Slice;
use crate::shader::abi::{Control, sum_of_squares};
use crate::{Readback, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The run so far, and its latest step.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Statistics {
    /// Steps that changed the parameters.
    pub applied_steps: u32,
    /// Steps that were skipped for a NaN or infinite gradient.
    pub skipped_steps: u32,
    /// How many of those were the latest steps.
    pub skips_in_a_row: u32,
    /// The first tensor with a bad gradient in the latest skipped step.
    pub bad_tensor: Option<String>,
    /// The latest step's gradient norm, after unscaling and clamping and before clipping by norm.
    /// It is NaN if a gradient was not finite, and `None` if no step has measured one.
    pub grad_norm: Option<f64>,
    /// What clipping by norm multiplied the latest step's gradients by, or 1.
    pub clip_factor: f64,
    /// The loss scale for the next backward pass.
    pub loss_scale: f64,
}

/// What a step costs.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Footprint {
    /// Elements in all tensors.
    pub params: u64,
    /// Bytes of tensors and state that an applied step reads, if every row is picked.
    pub bytes_read: u64,
    /// Bytes that it writes.
    pub bytes_written: u64,
    /// Bytes of GPU memory held: the optimizer's own buffers, and the caller's views.
    pub bytes_held: u64,
    /// Dispatches in the step that was last recorded.
    pub dispatches: usize,
}

impl Optimizer {
    /// The statistics after the work submitted so far.
    pub fn statistics(&self) -> Result<Readback<Statistics>> {
        let (names, stages) = (self.names(), self.recipe.stages);
        self.gpu.read_after(self.gpu.encoder(), &[Slice::from(&self.control)], move |bytes| {
            let control: Control = bytemuck::pod_read_unaligned(&bytes);
            let measured = stages.measures() && control.unscale > 0.0;
            let norm = sum_of_squares(control.squares).sqrt() * f64::from(control.unscale);
            Statistics {
                applied_steps: control.applied_steps,
                skipped_steps: control.skipped_steps,
                skips_in_a_row: control.skips_in_a_row,
                bad_tensor: names
                    .get(control.bad_tensor as usize)
                    .filter(|_| control.skipped_steps > 0)
                    .map(|name| name.to_string()),
                grad_norm: measured.then_some(norm),
                clip_factor: if measured && norm.is_finite() {
                    control.clip_factor.into()
                } else {
                    1.0
                },
                loss_scale: control.loss_scale.into(),
            }
        })
    }

    /// [`Statistics::grad_norm`] for each tensor, by name. It is 0 for one that took no step, and
    /// the map is empty if no step has measured the gradients.
    pub fn grad_norms(&self) -> Result<Readback<BTreeMap<String, f64>>> {
        let (names, measures) = (self.names(), self.recipe.stages.measures());
        let sums = self.replaced_sums.as_ref().unwrap_or(&self.sums);
        let tiles = sums.places[Purpose::Measure].clone();
        self.gpu.read_after(
            self.gpu.encoder(),
            &[Slice::from(&self.control), sums.gradient.clone()],
            move |bytes| {
                let (control, sums) = bytes.split_at(size_of::<Control>());
                let unscale = f64::from(bytemuck::pod_read_unaligned::<Control>(control).unscale);
                let sums: Vec<[f32; 4]> = bytemuck::pod_collect_to_vec(sums);
                let norm = |tiles: std::ops::Range<u64>| {
                    sums[tiles.start as usize..tiles.end as usize]
                        .iter()
                        .fold(0.0, |sum, &tile| sum + sum_of_squares(tile))
                        .sqrt()
                        * unscale
                };
                names
                    .iter()
                    .zip(tiles)
                    .filter(|_| measures && unscale > 0.0)
                    .map(|(name, tiles)| (name.to_string(), norm(tiles)))
                    .collect()
            },
        )
    }

    /// The bytes and dispatches of a step.
    pub fn footprint(&self) -> Footprint {
        let (mut params, mut read, mut written, mut held) = (0, 0.0, 0.0, 0);
        let mut own = Vec::from([
            &self.control,
            &self.first_bad,
            &self.spare_banks,
            &self.sums.gradient.buffer,
            &self.sums.probed.buffer,
        ]);
        for entry in &self.entries {
            let (tensor, memory) = (&entry.tensor, &entry.memory);
            let (reads, writes) = self.class(entry).traffic();
            let stepped = if entry.steps() { tensor.len() as f64 } else { 0.0 };
            (params, read, written) =
                (params + tensor.len(), read + reads * stepped, written + writes * stepped);
            held += tensor.elementwise_views().map(|(_, view)| view.size()).sum::<u64>();
            own.extend(
                memory
                    .segments
                    .iter()
                    .flat_map(|segment| [Some(&segment.planes), segment.scales.as_ref()])
                    .flatten()
                    .map(|slice| &slice.buffer),
            );
            own.extend(
                [
                    memory.average.as_ref(),
                    memory.input.as_ref(),
                    memory.side.as_ref().map(|side| &side.view),
                ]
                .into_iter()
                .flatten()
                .map(|view| &view.buffer),
            );
        }
        let families = self.families.iter().flat_map(|family| [&family.counters, &family.records]);
        own.extend(
            families
                .chain(&self.cache.members)
                .chain(&self.cache.groups)
                .chain(&self.cache.products)
                .map(|slice| &slice.buffer),
        );
        own.sort_unstable();
        own.dedup();
        held += own.into_iter().map(|buffer| buffer.size()).sum::<u64>()
            + self.cache.step.as_ref().map_or(0, |step| step.table_bytes);
        Footprint {
            params,
            bytes_read: read as u64,
            bytes_written: written as u64,
            bytes_held: held,
            dispatches: self.dispatches,
        }
    }

    fn names(&self) -> Vec<Arc<str>> {
        self.tensors().map(|tensor| tensor.name.clone()).collect()
    }
}
