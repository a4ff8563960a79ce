//! Finds Burn's tensors in its wgpu buffers.

use crate::{Error, Result};
use burn::tensor::{DType, Shape};
use burn_cubecl::CubeDevice;
use burn_cubecl::cubecl::client::Client;
use burn_cubecl::cubecl::server::Handle;
use burn_cubecl::cubecl::wgpu::{AutoCompiler, WgpuServer};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU16, Ordering};
use wgpu_optim::wgpu::Buffer;
use wgpu_optim::{Dtype, Gpu, View};

/// The core's name for a type that it can train.
pub(crate) fn core_dtype(dtype: DType) -> Option<Dtype> {
    match dtype {
        DType::F32 | DType::Flex32 => Some(Dtype::F32),
        DType::BF16 => Some(Dtype::Bf16),
        DType::F16 => Some(Dtype::F16),
        _ => None,
    }
}

/// Burn's memory on one device. Burn neither reuses nor moves the bytes of a view from here until
/// this is dropped, so drop it after submitting the work that uses them.
pub(crate) struct Lease {
    pub client: Client,
    pins: Vec<Box<dyn Send>>,
}

impl Lease {
    pub fn new(device: &CubeDevice) -> Self {
        Self { client: device.client(), pins: Vec::new() }
    }

    /// Whether `gpu` is the device that holds this memory. Burn does not tell, and wgpu takes a
    /// buffer of another instance for one of its own, or panics. So this reads a marker back.
    pub fn is_on(&mut self, gpu: &Gpu) -> Result<bool> {
        // Each call has its own, since another device may still hold an earlier one.
        static CALLS: AtomicU16 = AtomicU16::new(0);
        let marker = [1.5, -2.25, 3.125, f32::from(CALLS.fetch_add(1, Ordering::Relaxed))];
        let handle = self.client.create_from_slice(marker.map(f32::to_le_bytes).as_flattened());
        let (buffer, offset) = self.pin(handle)?;
        let view = View::new(&buffer, offset, marker.len() as u64);
        self.flush()?;
        let read = catch_unwind(AssertUnwindSafe(|| gpu.read(&view)?.wait()));
        Ok(matches!(read, Ok(Ok(values)) if values == marker))
    }

    /// A view of each tensor's values in row-major order, to read only. No two views overlap.
    pub fn locate(&mut self, tensors: Vec<CubeTensor>) -> Result<Vec<View>> {
        let tensors: Vec<_> = tensors.into_iter().map(into_contiguous).collect();
        let client = self.client.clone();
        // On the device's own thread, a look-up is a plain call instead of a round trip.
        let views = client.exclusive(|| tensors.iter().map(|tensor| self.find(tensor)).collect());
        let mut views: Vec<_> = views.map_err(Error::burn).and_then(|views: Result<_>| views)?;
        for index in unbindable(&views) {
            views[index] = self.find(&tensors[index].copy())?;
        }
        Ok(views)
    }

    /// Submits Burn's pending work, so that it runs before whatever is submitted next.
    pub fn flush(&self) -> Result<()> {
        self.client.flush().map_err(Error::burn)
    }

    /// The buffer and byte offset of `handle`.
    pub fn pin(&mut self, handle: Handle) -> Result<(Buffer, u64)> {
        let pin = self.client.get_resource::<WgpuServer<AutoCompiler>>(handle);
        let pin = pin.map_err(Error::burn)?;
        let place = (pin.resource().buffer.clone(), pin.resource().offset);
        self.pins.push(Box::new(pin));
        Ok(place)
    }

    fn find(&mut self, tensor: &CubeTensor) -> Result<View> {
        let (buffer, offset) = self.pin(tensor.handle.clone())?;
        Ok(view(&buffer, offset, tensor.meta.shape(), tensor.dtype))
    }
}

pub(crate) fn view(buffer: &Buffer, offset: u64, shape: &Shape, dtype: DType) -> View {
    let dtype = core_dtype(dtype).expect("members and their gradients have trainable types");
    View::new(buffer, offset, shape.num_elements() as u64).with_dtype(dtype)
}

/// The views that start inside a word, or share bytes with one that is kept. The two terms of a sum,
/// for one, get the same tensor as their gradient.
fn unbindable(views: &[View]) -> Vec<usize> {
    let mut order: Vec<_> = (0..views.len()).collect();
    order.sort_by_key(|&index| (&views[index].buffer, views[index].offset));
    let mut kept: Option<&View> = None;
    order.retain(|&index| {
        let view = &views[index];
        let overlaps = kept.is_some_and(|kept| {
            kept.buffer == view.buffer && kept.offset + kept.len * kept.dtype.size() > view.offset
        });
        let unbindable = overlaps || !view.offset.is_multiple_of(4);
        kept = if unbindable { kept } else { Some(view) };
        unbindable
    });
    order
}
