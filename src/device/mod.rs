//! The caller's device and queue, and the few things done with them: allocating, compiling,
//! submitting and moving data. Nothing here knows of optimizers.

mod arena;
mod kernel;
mod readback;
mod transfer;

pub use arena::Arena;
pub(crate) use kernel::{Access, Dispatch, Kernel, Slice, record};
pub use readback::Readback;

use crate::{Dtype, Error, Result, View, wgpu};
use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use wgpu::BufferUsages;

/// The usages of every buffer that kernels write.
pub(crate) const WORKING: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

/// A handle on your device and queue. Clones are cheap and share compiled kernels.
#[derive(Clone)]
#[cfg_attr(target_arch = "wasm32", allow(clippy::arc_with_non_send_sync))]
pub struct Gpu(Arc<Shared>);

struct Shared {
    device: wgpu::Device,
    queue: wgpu::Queue,
    limits: wgpu::Limits,
    kernels: Mutex<HashMap<String, Kernel>>,
    /// Bytes handed to the queue since it was last drained.
    staged: AtomicU64,
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Gpu").field(self.device()).finish()
    }
}

impl Gpu {
    /// Uses a device that you opened. It needs no optional feature and no raised limit.
    #[cfg_attr(target_arch = "wasm32", allow(clippy::arc_with_non_send_sync))]
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self(Arc::new(Shared {
            device: device.clone(),
            queue: queue.clone(),
            limits: device.limits(),
            kernels: Mutex::default(),
            staged: AtomicU64::new(0),
        }))
    }

    /// Opens the fastest adapter with the best limits that it has. The variables `WGPU_BACKEND` and
    /// `WGPU_ADAPTER_NAME` choose another.
    #[cfg(feature = "backends")]
    pub async fn open() -> Result<Self> {
        Self::open_with_limits(|best| best).await
    }

    /// As [`open`](Self::open), with the limits that `choose` makes of the adapter's best.
    #[cfg(feature = "backends")]
    pub async fn open_with_limits(
        choose: impl FnOnce(wgpu::Limits) -> wgpu::Limits,
    ) -> Result<Self> {
        let instance =
            wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
        let adapter = match std::env::var("WGPU_ADAPTER_NAME") {
            // wgpu's own helper for this variable panics when nothing matches.
            Ok(wanted) => {
                let mut adapters = instance.enumerate_adapters(wgpu::Backends::all()).await;
                let names: Vec<_> =
                    adapters.iter().map(|adapter| adapter.get_info().name).collect();
                let found = names
                    .iter()
                    .position(|name| name.to_lowercase().contains(&wanted.to_lowercase()));
                adapters.swap_remove(found.ok_or_else(|| {
                    Error::unknown("adapter", &wanted, names.iter().map(String::as_str))
                })?)
            }
            Err(_) => {
                let power_preference = wgpu::PowerPreference::HighPerformance;
                let options =
                    wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
                instance
                    .request_adapter(&options)
                    .await
                    .map_err(|error| Error::NoAdapter(error.to_string()))?
            }
        };
        let descriptor = wgpu::DeviceDescriptor {
            required_limits: choose(adapter.limits()),
            ..Default::default()
        };
        let (device, queue) = adapter
            .request_device(&descriptor)
            .await
            .map_err(|error| Error::NoAdapter(error.to_string()))?;
        Ok(Self::new(&device, &queue))
    }

    /// [`open`](Self::open) for programs without an executor.
    #[cfg(all(feature = "backends", not(target_arch = "wasm32")))]
    pub fn open_blocking() -> Result<Self> {
        pollster::block_on(Self::open())
    }

    /// The device.
    pub fn device(&self) -> &wgpu::Device {
        &self.0.device
    }

    /// The queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.0.queue
    }

    /// The adapter's name, driver and backend, in one line.
    pub fn describe(&self) -> String {
        let info = self.device().adapter_info();
        let backend = info.backend.to_string();
        let parts = [&info.name, &info.driver_info, &backend];
        parts.into_iter().filter(|part| !part.is_empty()).cloned().collect::<Vec<_>>().join(", ")
    }

    /// A new command encoder.
    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.device().create_command_encoder(&Default::default())
    }

    /// Submits `encoder`. What wgpu rejects comes back as an error instead of a panic.
    pub fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<()> {
        self.submit_to_wait(encoder).map(drop)
    }

    /// Submits `encoder`, and returns the poll that waits for it.
    #[allow(clippy::useless_conversion, reason = "only wgpu 31 gives the index as an option")]
    pub(crate) fn submit_to_wait(&self, encoder: wgpu::CommandEncoder) -> Result<wgpu::PollType> {
        let submission_index = self.guarded(|| self.queue().submit([encoder.finish()]).into())?;
        Ok(wgpu::PollType::Wait { submission_index, timeout: None })
    }

    /// `len` zeros in a buffer of their own, which kernels and the host can read and write.
    pub fn zeros(&self, len: u64, dtype: Dtype) -> Result<View> {
        let buffer = self.allocate("a view", len.saturating_mul(dtype.size()), WORKING)?;
        Ok(View::new(&buffer, 0, len).with_dtype(dtype))
    }

    pub(crate) fn limits(&self) -> &wgpu::Limits {
        &self.0.limits
    }

    /// A zeroed buffer of at least `bytes`, in whole 16-byte vectors.
    pub(crate) fn allocate(
        &self,
        what: &str,
        bytes: u64,
        usage: BufferUsages,
    ) -> Result<wgpu::Buffer> {
        self.create_buffer(what, bytes, usage, false)
    }

    /// A buffer that holds `contents`. Unlike `write_buffer`, this cannot change what commands
    /// recorded earlier will read.
    pub(crate) fn upload(
        &self,
        what: &str,
        contents: &[u8],
        usage: BufferUsages,
    ) -> Result<wgpu::Buffer> {
        let buffer = self.create_buffer(what, contents.len() as u64, usage, true)?;
        buffer
            .get_mapped_range_mut(..)
            .map_err(|_| Error::DeviceLost)?
            .slice(..contents.len())
            .copy_from_slice(contents);
        buffer.unmap();
        Ok(buffer)
    }

    fn create_buffer(
        &self,
        what: &str,
        bytes: u64,
        usage: BufferUsages,
        mapped_at_creation: bool,
    ) -> Result<wgpu::Buffer> {
        let size = bytes.max(1).saturating_add(15) & !15;
        let remedy = "request a larger `max_buffer_size` for the device, or split the data";
        Error::check_limit(
            || format!("the byte size of {what}"),
            size,
            self.limits().max_buffer_size,
            remedy,
        )?;
        let descriptor =
            wgpu::BufferDescriptor { label: Some(what), size, usage, mapped_at_creation };
        match self
            .catching(wgpu::ErrorFilter::OutOfMemory, || self.device().create_buffer(&descriptor))
        {
            Ok(buffer) => Ok(buffer),
            Err(_) => Err(Error::Allocation { what: what.into(), bytes: size }),
        }
    }

    /// Runs wgpu calls so that their validation errors are returned instead of panicking.
    pub(crate) fn guarded<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        self.catching(wgpu::ErrorFilter::Validation, calls).map_err(|error| {
            // Everything made on a lost device is invalid, and wgpu reports that instead.
            let probe = self.upload("a probe", &[], BufferUsages::COPY_SRC);
            probe.err().unwrap_or(Error::Wgpu(error.to_string()))
        })
    }

    fn catching<T>(
        &self,
        filter: wgpu::ErrorFilter,
        calls: impl FnOnce() -> T,
    ) -> Result<T, wgpu::Error> {
        // Native backends know the error at once. A browser reports too late to return it, and a
        // scope would hide its message.
        if cfg!(target_arch = "wasm32") {
            return Ok(calls());
        }
        let scope = self.device().push_error_scope(filter);
        let value = calls();
        match std::pin::pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(error)) => Err(error),
            _ => Ok(value),
        }
    }
}
