//! The solver's own vectors, and kernels over them.
//!
//! The unknowns are cut into segments. Each has one buffer with its part of every vector, so one
//! dispatch reaches them all. A vector is known by its slot in that buffer.

use super::{Cost, wgsl};
use crate::device::{Access, Dispatch, Slice, WORKING, record};
use crate::plan::Limits;
use crate::{Error, Gpu, Result, Tensor, View, wgpu};
use std::ops::Range;

// These agree with shared.wgsl and tile.wgsl.
pub(super) const ORIGIN: u32 = 0;
pub(super) const GRADIENT: u32 = 1;
pub(super) const DIRECTION: u32 = 2;
pub(crate) const METHOD_SLOTS: u32 = 3;
pub(super) const METHOD_ROWS: u32 = 2;
const TILE: u64 = 2048;
const ROW_BYTES: u64 = 16;

pub(crate) const LIBRARY: &str = concat!(
    include_str!("../../shaders/lib/grid.wgsl"),
    include_str!("../../shaders/lib/reduce.wgsl")
);

/// What the host decides for one submission. shared.wgsl explains the fields.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
pub(crate) struct Controls {
    pub step: f32,
    pub gradient_tolerance: f32,
    pub downhill_scale: f32,
    pub residual_goal: f32,
    pub damping: f32,
    pub indefinite: u32,
    pub pairs_held: u32,
    pub newest_pair: u32,
}

/// The room that a method needs beside the line search's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    pub slots: u32,
    /// Segments are cut as if there were this many, so that their number never depends on `slots`.
    pub most_slots: u32,
    /// Rows of four scalars.
    pub rows: u32,
    /// The most rows that one kernel adds up.
    pub sums: u32,
}

struct Segment {
    tensor: usize,
    elements: Range<u64>,
    first_tile: u64,
    slots: wgpu::Buffer,
}

impl Segment {
    fn len(&self) -> u64 {
        self.elements.end - self.elements.start
    }

    fn tiles(&self) -> u64 {
        self.len().div_ceil(TILE)
    }
}

/// A kernel to run over every segment.
#[derive(Default)]
pub(crate) struct Sweep<'a> {
    /// WGSL that defines `run`.
    pub source: &'a [&'a str],
    /// One view of the caller's for each tensor, if the kernel reads or writes them.
    pub views: &'a [&'a View],
    pub argument: u32,
    /// The rows of scalars that get the kernel's sums.
    pub totals: Range<u32>,
}

pub(super) fn values(tensors: &[Tensor]) -> Vec<&View> {
    tensors.iter().map(Tensor::values).collect()
}

pub(super) fn gradients(tensors: &[Tensor]) -> Vec<&View> {
    tensors.iter().filter_map(Tensor::grad).collect()
}

/// The vectors and scalars, and the work on them that is recorded but not yet submitted.
pub(crate) struct Space {
    pub gpu: Gpu,
    pub controls: Controls,
    pub controls_buffer: wgpu::Buffer,
    pub scalars: wgpu::Buffer,
    pub encoder: wgpu::CommandEncoder,
    pub cost: Cost,
    partials: wgpu::Buffer,
    segments: Vec<Segment>,
    tiles: u64,
    len: u64,
}

impl Space {
    pub fn new(gpu: &Gpu, unknowns: &[Tensor], needs: Needs) -> Result<Self> {
        let limits = Limits::from(gpu.limits());
        let slots = METHOD_SLOTS + needs.slots;
        let tile_bytes = u64::from(METHOD_SLOTS + needs.most_slots) * TILE * 4;
        let remedy = "request a larger `max_storage_buffer_binding_size` for the device";
        let what = || "the byte size of one tile of the solver's vectors".into();
        Error::check_limit(what, tile_bytes, limits.own_buffer(), remedy)?;
        let longest = limits.own_buffer() / tile_bytes * TILE;

        let (mut segments, mut tiles) = (Vec::new(), 0);
        for (tensor, len) in unknowns.iter().map(Tensor::len).enumerate() {
            for start in (0..len).step_by(longest as usize) {
                let elements = start..len.min(start + longest);
                let own_tiles = (elements.end - start).div_ceil(TILE);
                let bytes = own_tiles * TILE * 4 * u64::from(slots);
                let slots = gpu.allocate("the solver's vectors", bytes, WORKING)?;
                segments.push(Segment { tensor, elements, first_tile: tiles, slots });
                tiles += own_tiles;
            }
        }
        let partial_bytes = tiles * u64::from(needs.sums.max(1)) * ROW_BYTES;
        let what = || "the byte size of the solver's partial sums".into();
        Error::check_limit(what, partial_bytes, limits.binding, remedy)?;
        let scalar_bytes = u64::from(METHOD_ROWS + needs.rows) * ROW_BYTES;
        let uniform = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        Ok(Self {
            gpu: gpu.clone(),
            controls: Controls::default(),
            controls_buffer: gpu.allocate("controls", size_of::<Controls>() as u64, uniform)?,
            scalars: gpu.allocate("the solver's scalars", scalar_bytes, WORKING)?,
            partials: gpu.allocate("the solver's partial sums", partial_bytes, WORKING)?,
            encoder: gpu.encoder(),
            cost: Cost { vectors: slots + 2, ..Cost::default() },
            len: segments.iter().map(Segment::len).sum(),
            segments,
            tiles,
        })
    }

    /// Drops what an earlier run left behind.
    pub fn reset(&mut self) {
        self.controls = Controls::default();
        self.encoder = self.gpu.encoder();
        self.cost = Cost { vectors: self.cost.vectors, ..Cost::default() };
    }

    /// Compiles and binds a sweep.
    pub fn prepare(&self, sweep: Sweep<'_>) -> Result<Vec<Dispatch>> {
        use Access::{Uniform, Write};
        let gpu = &self.gpu;
        let mut dispatches = Vec::new();
        for segment in &self.segments {
            let mut source = vec![LIBRARY, wgsl!("shared"), wgsl!("vector/tile")];
            let (mut binding, mut first_word) = (None, 0);
            if let Some(view) = sweep.views.get(segment.tensor) {
                let view = view.slice(segment.elements.clone());
                let (cover, first) = gpu.cover(&view, || "a part of the unknowns".into())?;
                (binding, first_word) = (Some(cover), first);
                source.push(wgsl!("vector/view"));
                source.push(match first.is_multiple_of(4) && view.len.is_multiple_of(4) {
                    true => wgsl!("vector/view_aligned"),
                    false => wgsl!("vector/view_ragged"),
                });
            }
            source.extend(sweep.source);
            let [len, tiles, first_tile, all_tiles] =
                [segment.len(), segment.tiles(), segment.first_tile, self.tiles].map(|n| n as u32);
            let shape = [len, tiles, first_tile, all_tiles, first_word, sweep.argument];
            let own = [&self.controls_buffer, &self.scalars, &self.partials, &segment.slots];
            let mut bindings = vec![gpu.uniform(&shape)?];
            bindings.extend(own.map(Slice::from).into_iter().chain(binding));
            let access = &[Uniform, Uniform, Write, Write, Write, Write][..bindings.len()];
            let kernel = gpu.kernel("a solver", &source.concat(), access)?;
            dispatches.push(gpu.dispatch(&kernel, &bindings, segment.tiles())?);
        }
        if !sweep.totals.is_empty() {
            dispatches.push(total(gpu, &self.partials, self.tiles, &self.scalars, sweep.totals)?);
        }
        Ok(dispatches)
    }

    /// Records `dispatches`, which between them read and write `vectors` whole vectors.
    pub fn record(&mut self, dispatches: &[Dispatch], vectors: u32) {
        self.cost.dispatches += record(&mut self.encoder, dispatches) as u64;
        self.cost.bytes_moved += u64::from(vectors) * self.len * 4;
    }

    /// Records a copy of the vector in `slot` to the start of `packed`.
    pub fn gather(&mut self, slot: u32, packed: &wgpu::Buffer) {
        for (part, at) in self.parts(slot) {
            self.encoder.copy_buffer_to_buffer(&part.buffer, part.offset, packed, at, part.size);
        }
    }

    /// Records a copy the other way.
    pub fn scatter(&mut self, packed: &wgpu::Buffer, slot: u32) {
        for (part, at) in self.parts(slot) {
            self.encoder.copy_buffer_to_buffer(packed, at, &part.buffer, part.offset, part.size);
        }
    }

    /// The parts of a vector, each with the byte at which it would start were they packed.
    fn parts(&self, slot: u32) -> Vec<(Slice, u64)> {
        let mut end = 0;
        let part = |segment: &Segment| {
            let (offset, size) = (u64::from(slot) * segment.tiles() * TILE * 4, segment.len() * 4);
            end += size;
            (Slice { buffer: segment.slots.clone(), offset, size }, end - size)
        };
        self.segments.iter().map(part).collect()
    }

    /// Some rows of the scalars, to read.
    pub fn rows(&self, rows: Range<u32>) -> Slice {
        let (offset, size) = (u64::from(rows.start) * ROW_BYTES, rows.len() as u64 * ROW_BYTES);
        Slice { buffer: self.scalars.clone(), offset, size }
    }

    /// Submits what is recorded, all under the present controls, and reads `sources` as floats.
    pub async fn read(&mut self, sources: &[Slice]) -> Result<Vec<f32>> {
        self.gpu.write_bytes(&self.controls_buffer, 0, bytemuck::bytes_of(&self.controls))?;
        let encoder = std::mem::replace(&mut self.encoder, self.gpu.encoder());
        self.cost.readbacks += 1;
        self.gpu.read_after(encoder, sources, |bytes| bytemuck::pod_collect_to_vec(&bytes))?.await
    }
}

/// Adds up rows of `len` partial sums into the given `rows` of `totals`, in a fixed order.
pub(crate) fn total(
    gpu: &Gpu,
    partials: &wgpu::Buffer,
    len: u64,
    totals: &wgpu::Buffer,
    rows: Range<u32>,
) -> Result<Dispatch> {
    let source = [LIBRARY, wgsl!("vector/total")].concat();
    let kernel = gpu.kernel("a total", &source, &[Access::Uniform, Access::Read, Access::Write])?;
    let bindings = [gpu.uniform(&[len as u32, rows.start])?, partials.into(), totals.into()];
    gpu.dispatch(&kernel, &bindings, rows.len() as u64)
}
