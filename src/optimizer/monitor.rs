//! Watches the GPU's decisions from the host, without ever waiting for them.

use crate::shader::abi::Control;
use crate::{Error, Gpu, Result, Weights, wgpu};
use std::sync::{Arc, OnceLock};

/// A healthy run is looked at once in this many steps.
const STEPS_BETWEEN_SAMPLES: u32 = 8;

#[derive(Debug)]
pub(super) struct Monitor {
    staging: wgpu::Buffer,
    /// Whether the sample in flight was mapped. The callback holds the other reference, so an
    /// encoder that is dropped leaves this one alone and unset.
    in_flight: Option<Arc<OnceLock<bool>>>,
    latest: Control,
    steps_since_sample: u32,
}

impl Monitor {
    pub fn new(gpu: &Gpu, control: &Control) -> Result<Self> {
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let staging = gpu.allocate("the monitor", size_of::<Control>() as u64, usage)?;
        Ok(Self { staging, in_flight: None, latest: *control, steps_since_sample: 0 })
    }

    /// Whether a step is known to have been applied.
    pub fn has_begun(&self) -> bool {
        self.latest.applied_steps > 0
    }

    /// Has `encoder` send back a copy of `control`, if one is due.
    pub fn sample(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        control: &wgpu::Buffer,
        max_skips: u32,
    ) {
        self.steps_since_sample = self.steps_since_sample.saturating_add(1);
        let healthy = self.has_begun() && self.latest.applies != 0;
        if self.in_flight.is_some()
            || (healthy && self.steps_since_sample < STEPS_BETWEEN_SAMPLES.min(max_skips))
        {
            return;
        }
        let mapped = Arc::new(OnceLock::new());
        (self.in_flight, self.steps_since_sample) = (Some(mapped.clone()), 0);
        encoder.copy_buffer_to_buffer(control, 0, &self.staging, 0, None);
        encoder.map_buffer_on_submit(&self.staging, wgpu::MapMode::Read, .., move |result| {
            mapped.get_or_init(|| result.is_ok());
        });
    }

    /// Takes in a sample that has arrived, and returns it if it shows trouble not yet reported.
    pub fn news(&mut self) -> Result<Option<Control>> {
        let Some(mapped) = self
            .in_flight
            .take_if(|mapped| mapped.get().is_some() || Arc::strong_count(mapped) == 1)
        else {
            return Ok(None);
        };
        let control: Control = match mapped.get() {
            None => return Ok(None),
            Some(true) => bytemuck::pod_read_unaligned(
                &self.staging.get_mapped_range(..).map_err(|_| Error::DeviceLost)?,
            ),
            Some(false) => {
                self.in_flight = Some(mapped);
                return Err(Error::DeviceLost);
            }
        };
        self.staging.unmap();
        let before = std::mem::replace(&mut self.latest, control);
        Ok((control.alarm != before.alarm || control.weights != Weights::Training as u32)
            .then_some(control))
    }
}
