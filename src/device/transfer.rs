//! Moving a view's elements between the host and the GPU.

use super::{Access, Gpu, Readback, Slice, record};
use crate::{Dtype, Error, Result, View, wgpu};
use std::sync::atomic::Ordering;

/// Running out of memory while staging loses the device, so uploads go in pieces of this size, and
/// the queue is drained after a few.
const PIECE_BYTES: usize = 8 << 20;
const MOST_STAGED_BYTES: u64 = 48 << 20;

impl View {
    fn check_write(&self, expected: u64, found: usize) -> Result<()> {
        if found as u64 != expected {
            return Err(Error::LengthMismatch {
                what: "the values to write".into(),
                expected,
                found: found as u64,
            });
        }
        self.check(wgpu::BufferUsages::COPY_DST, || "a view to write".into())
    }

    /// The words that the elements touch, as the source of a copy.
    pub(crate) fn words(&self) -> Slice {
        Slice { buffer: self.buffer.clone(), offset: self.offset, size: self.padded_size() }
    }
}

impl Gpu {
    /// Reads a view's elements as f32, after all the work submitted so far.
    pub fn read(&self, view: &View) -> Result<Readback<Vec<f32>>> {
        view.check(wgpu::BufferUsages::COPY_SRC, || "a view to read".into())?;
        let (dtype, size) = (view.dtype, view.size() as usize);
        self.read_after(self.encoder(), &[view.words()], move |bytes| {
            dtype.decode_all(&bytes[..size])
        })
    }

    /// As [`read`](Self::read), for a view of raw words.
    pub fn read_words(&self, view: &View) -> Result<Readback<Vec<u32>>> {
        view.check(wgpu::BufferUsages::COPY_SRC, || "a view to read".into())?;
        self.read_after(self.encoder(), &[view.words()], |bytes| {
            bytemuck::pod_collect_to_vec(&bytes)
        })
    }

    /// Fills a view with `values`, rounded to nearest. As with `Queue::write_buffer`, they are in
    /// place before anything submitted later runs, even if it was recorded earlier.
    pub fn write(&self, view: &View, values: &[f32]) -> Result<()> {
        view.check_write(view.len, values.len())?;
        let mut offset = view.offset;
        for piece in values.chunks(PIECE_BYTES / 4) {
            let bytes = view.dtype.encode_all(piece);
            self.write_bytes(&view.buffer, offset, &bytes)?;
            offset += bytes.len() as u64;
        }
        Ok(())
    }

    /// As [`write`](Self::write), with raw words, such as row numbers.
    pub fn write_words(&self, view: &View, words: &[u32]) -> Result<()> {
        view.check_write(view.size() / 4, words.len())?;
        self.write_bytes(&view.buffer, view.offset, bytemuck::cast_slice(words))
    }

    /// `words` in a buffer of their own, such as a mask or a list of rows.
    pub fn words(&self, words: &[u32]) -> Result<View> {
        let view = self.zeros(words.len() as u64, Dtype::F32)?;
        self.write_words(&view, words).map(|()| view)
    }

    /// Writes an even number of bytes at a multiple of 4.
    pub(crate) fn write_bytes(
        &self,
        buffer: &wgpu::Buffer,
        mut offset: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let (words, half) = bytes.split_at(bytes.len() & !3);
        for piece in words.chunks(PIECE_BYTES) {
            self.guarded(|| self.queue().write_buffer(buffer, offset, piece))?;
            offset += piece.len() as u64;
            if self.0.staged.fetch_add(piece.len() as u64, Ordering::Relaxed) > MOST_STAGED_BYTES {
                self.0.staged.store(0, Ordering::Relaxed);
                let wait = self.submit_to_wait(self.encoder())?;
                self.device().poll(wait).map_err(|_| Error::DeviceLost)?;
            }
        }
        match *half {
            [low, high] => {
                self.write_half(&View::new(buffer, offset, 1), u16::from_le_bytes([low, high]))
            }
            _ => Ok(()),
        }
    }

    /// Copies move whole words, and the upper half of this one is not ours to change.
    fn write_half(&self, word: &View, half: u16) -> Result<()> {
        word.check(wgpu::BufferUsages::STORAGE, || "a 16-bit view of odd length".into())?;
        let kernel = self.kernel(
            "write_half",
            include_str!("../../shaders/kernels/write_half.wgsl"),
            &[Access::Uniform, Access::Write],
        )?;
        let (binding, index) = self.cover(word, || "a word".into())?;
        let dispatch =
            self.dispatch(&kernel, &[self.uniform(&[index, half.into()])?, binding], 1)?;
        let mut encoder = self.encoder();
        record(&mut encoder, [&dispatch]);
        self.submit(encoder)
    }
}
