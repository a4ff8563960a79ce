//! Values on their way back from the GPU.

use super::{Gpu, Slice};
use crate::{Error, Result, wgpu};
use futures_intrusive::channel::shared::{OneshotReceiver, oneshot_channel};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

/// Staging buffers are kept this small so that a large read asks for no huge mappable block.
const STAGING_BYTES: u64 = 64 << 20;

/// A value that is being copied from the GPU. It reflects the work submitted before it was asked
/// for, and borrows nothing, so training goes on meanwhile.
///
/// [`try_take`](Self::try_take) never blocks. `.await` yields in a browser; natively it waits for
/// the device as `wait` does, since nothing else is sure to poll it.
#[must_use = "a readback does nothing until its value is taken"]
pub struct Readback<T> {
    gpu: Gpu,
    wait: wgpu::PollType,
    pieces: Vec<Piece>,
    decode: Option<Box<dyn FnOnce(Vec<u8>) -> T + Send>>,
}

struct Piece {
    staging: wgpu::Buffer,
    size: u64,
    /// Taken once the buffer is mapped.
    mapping: Option<OneshotReceiver<bool>>,
}

impl Gpu {
    /// Submits `encoder` with copies of `sources` at its end. `decode` gets their bytes, joined.
    pub(crate) fn read_after<T>(
        &self,
        mut encoder: wgpu::CommandEncoder,
        sources: &[Slice],
        decode: impl FnOnce(Vec<u8>) -> T + Send + 'static,
    ) -> Result<Readback<T>> {
        let capacity = STAGING_BYTES.min(self.limits().max_buffer_size & !15);
        let mut left: u64 = sources.iter().map(|source| source.size).sum();
        let mut sources = sources.iter().filter(|source| source.size > 0).cloned();
        let mut source = sources.next();
        let mut pieces = Vec::new();
        // Even an empty read maps a buffer, so that it waits for earlier work and notices a lost device.
        while left > 0 || pieces.is_empty() {
            let size = left.min(capacity);
            let staging = self.allocate(
                "a readback",
                size,
                wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST,
            )?;
            let mut filled = 0;
            while let Some(from) = source.as_mut().filter(|_| filled < size) {
                let taken = from.size.min(size - filled);
                encoder.copy_buffer_to_buffer(&from.buffer, from.offset, &staging, filled, taken);
                (from.offset, from.size, filled) =
                    (from.offset + taken, from.size - taken, filled + taken);
                if from.size == 0 {
                    source = sources.next();
                }
            }
            if size == 0 {
                encoder.clear_buffer(&staging, 0, None);
            }
            let (sender, receiver) = oneshot_channel();
            encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., move |result| {
                drop(sender.send(result.is_ok()))
            });
            pieces.push(Piece { staging, size, mapping: Some(receiver) });
            left -= size;
        }
        Ok(Readback {
            gpu: self.clone(),
            wait: self.submit_to_wait(encoder)?,
            pieces,
            decode: Some(Box::new(decode)),
        })
    }

    /// Resolves once everything submitted so far has run.
    pub fn finished(&self) -> Result<Readback<()>> {
        self.read_after(self.encoder(), &[], drop)
    }
}

impl<T> Readback<T> {
    /// The value, if it has arrived and was not taken before.
    pub fn try_take(&mut self) -> Result<Option<T>> {
        self.gpu.device().poll(wgpu::PollType::Poll).map_err(|_| Error::DeviceLost)?;
        match pin!(self.take()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => value,
            Poll::Pending => Ok(None),
        }
    }

    /// Blocks until the value has arrived.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn wait(self) -> Result<T> {
        pollster::block_on(self.resolve())
    }

    async fn resolve(mut self) -> Result<T> {
        self.gpu.device().poll(self.wait.clone()).map_err(|_| Error::DeviceLost)?;
        self.take()
            .await?
            .ok_or_else(|| Error::Wgpu("this readback's value was already taken".into()))
    }

    async fn take(&mut self) -> Result<Option<T>> {
        for piece in &mut self.pieces {
            if let Some(mapping) = &piece.mapping
                && mapping.receive().await != Some(true)
            {
                return Err(Error::DeviceLost);
            }
            piece.mapping = None;
        }
        let mut bytes =
            Vec::with_capacity(self.pieces.iter().map(|piece| piece.size as usize).sum());
        for Piece { staging, size, .. } in self.pieces.drain(..) {
            bytes.extend_from_slice(
                &staging.get_mapped_range(..).map_err(|_| Error::DeviceLost)?[..size as usize],
            );
            // A browser would otherwise keep the memory until it collects garbage.
            staging.destroy();
        }
        Ok(self.decode.take().map(|decode| decode(bytes)))
    }
}

#[cfg(not(target_arch = "wasm32"))]
type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;
#[cfg(target_arch = "wasm32")]
type Boxed<T> = Pin<Box<dyn Future<Output = T>>>;

impl<T: 'static> IntoFuture for Readback<T> {
    type Output = Result<T>;
    type IntoFuture = Boxed<Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.resolve())
    }
}

impl<T> std::fmt::Debug for Readback<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Readback").finish_non_exhaustive()
    }
}
