//! Turns tensors into tiles and binding windows. It is plain arithmetic on plain limits, so it is
//! tested without a device.

use crate::{Error, Result, wgpu};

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
}

impl From<&wgpu::Limits> for Limits {
    fn from(limits: &wgpu::Limits) -> Self {
        Self {
            // Kernels count a binding's half-words in an i32.
            binding: limits.max_storage_buffer_binding_size.min(1 << 31) & !15,
            buffer: limits.max_buffer_size & !15,
            alignment: u64::from(limits.min_storage_buffer_offset_alignment).max(16),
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
