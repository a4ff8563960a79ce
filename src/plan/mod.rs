//! Turns tensors into tiles and binding windows. It is plain arithmetic on plain limits, so it is
//! tested without a device.

mod bundles;
pub(crate) mod segments;
#[cfg(test)]
mod tests;
mod tiles;
mod windows;

pub(crate) use bundles::{MOST_BANKS, bundle};
pub(crate) use tiles::{Tiling, cut};
pub(crate) use windows::{ByRole, Piece, Role, Span, Window, pack};

use crate::{Error, Result, wgpu};

/// The shape of the tile kernels. `wgpu-optim bench --sweep` times the alternatives.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Tuning {
    /// The threads for a full tile: 64, 128 or 256. Short tiles get fewer.
    pub workgroup_size: u32,
    /// Runs in a tile: a multiple of 4, up to 16,384.
    pub tile_runs: u32,
    /// The fewest neighbouring elements that a thread takes at a time: 4, 8 or 16.
    pub run_len: u32,
    /// Whether each tile's states lie side by side, instead of each tensor's.
    pub interleave_state: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { workgroup_size: 128, tile_runs: 1024, run_len: 4, interleave_state: false }
    }
}

impl Tuning {
    pub(crate) fn check(&self) -> Result<()> {
        let valid = [64, 128, 256].contains(&self.workgroup_size)
            && [4, 8, 16].contains(&self.run_len)
            && self.tile_runs.is_multiple_of(4)
            && (4..=16384).contains(&self.tile_runs);
        valid.then_some(()).ok_or_else(|| {
            Error::option("the recipe", "tuning", format!("is {self:?}, which is out of range"))
        })
    }
}

/// The device's limits that shape a plan.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// Bytes in one storage binding.
    pub binding: u64,
    /// Bytes in one buffer.
    pub buffer: u64,
    /// What a binding's offset must be a multiple of.
    pub alignment: u64,
    /// Workgroups along one dimension of a dispatch.
    pub workgroups: u32,
    /// Storage bindings in one kernel.
    pub storage_buffers: u32,
}

impl From<&wgpu::Limits> for Limits {
    fn from(limits: &wgpu::Limits) -> Self {
        Self {
            // Kernels count a binding's half-words in an i32.
            binding: limits.max_storage_buffer_binding_size.min(1 << 31) & !15,
            buffer: limits.max_buffer_size & !15,
            alignment: u64::from(limits.min_storage_buffer_offset_alignment).max(16),
            storage_buffers: limits.max_storage_buffers_per_shader_stage,
            workgroups: limits.max_compute_workgroups_per_dimension,
        }
    }
}

impl Limits {
    /// The size up to which the library fills a buffer of its own: bindable whole, and easy for a
    /// driver to place.
    pub fn own_buffer(&self) -> u64 {
        self.binding.min(self.buffer).min(1 << 30)
    }

    /// The most bytes of a caller's buffer that one piece may span. Two such spans still fit in a
    /// binding beside a third half its size, however they are aligned.
    pub fn piece(&self) -> u64 {
        (self.binding / 4).saturating_sub(self.alignment)
    }

    /// The most tiles in one dispatch, when each has `entry_size` bytes in a table. It leaves room
    /// to pad the table to whole workgroups, of up to 16 tiles.
    pub fn table_len(&self, entry_size: u64) -> u64 {
        ((self.own_buffer() / entry_size) & !15).min(u64::from(self.workgroups).pow(2))
    }
}

/// A grid of at least `workgroups` workgroups, with as few to spare as two dimensions allow.
pub(crate) fn grid(workgroups: u64, per_dimension: u32) -> Result<[u32; 2]> {
    let side = u64::from(per_dimension);
    let remedy = "request a higher `max_compute_workgroups_per_dimension` for the device";
    Error::check_limit(
        || "the number of workgroups in a dispatch".into(),
        workgroups,
        side * side,
        remedy,
    )?;
    let rows = workgroups.div_ceil(side).max(1);
    Ok([workgroups.div_ceil(rows) as u32, rows as u32])
}
