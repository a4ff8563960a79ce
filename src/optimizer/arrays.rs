//! A tensor's state as named arrays, whatever segments and planes hold them.

use super::factors::FactorLayout;
use super::{Entry, Optimizer};
use crate::codec::BLOCK;
use crate::device::Slice;
use crate::plan::segments;
use crate::shader::{Coding, Plane, abi};
use crate::{Readback, Result, View};
use std::collections::BTreeMap;
use std::ops::Range;

/// A tensor's step count and state.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorState {
    /// Steps applied to this tensor.
    pub step: u32,
    /// Each state in f32, under PyTorch's name. A scalar has one element.
    pub values: BTreeMap<&'static str, Vec<f32>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Array {
    pub name: &'static str,
    pub coding: Coding,
    pub shape: Vec<usize>,
    pub parts: Vec<Part>,
}

/// Neighbouring elements of an array.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub elements: Range<u64>,
    /// Whole words, so a few bytes may follow the last element.
    pub words: Slice,
    /// For 8-bit state: the scales of every such array, block by block.
    pub scales: Option<Slice>,
}

impl Array {
    pub const PARAM: &str = "param";
    pub const AVERAGE: &str = "ema";

    pub fn of_view(name: &'static str, shape: &[usize], view: &View) -> Self {
        let part = Part { elements: 0..view.len, words: view.words(), scales: None };
        Self { name, coding: Coding::Float(view.dtype), shape: shape.into(), parts: vec![part] }
    }

    /// Whether the array called `name` holds weights rather than a rule's state.
    pub fn holds_weights(name: &str) -> bool {
        [Self::PARAM, Self::AVERAGE, Plane::MASTER, Plane::REMAINDER].contains(&name)
    }
}

impl Part {
    pub fn len(&self) -> u64 {
        self.elements.end - self.elements.start
    }

    /// Bytes from one block's scales to the next's.
    pub fn scale_stride(&self) -> u64 {
        self.scales.as_ref().map_or(0, |scales| scales.size / self.len().div_ceil(BLOCK as u64))
    }

    /// Some of its elements, from the start of a block on.
    pub fn narrowed(&self, elements: Range<u64>, coding: Coding) -> Self {
        let (skipped, len, stride) = (
            elements.start - self.elements.start,
            elements.end - elements.start,
            self.scale_stride(),
        );
        let scales = self.scales.as_ref().map(|scales| {
            scales.part(skipped / BLOCK as u64 * stride, len.div_ceil(BLOCK as u64) * stride)
        });
        Self {
            words: self
                .words
                .part(skipped * coding.size(), (len * coding.size()).next_multiple_of(4)),
            scales,
            elements,
        }
    }
}

impl Coding {
    /// The values of `codes`. `scales` has `stride` bytes for each block.
    pub(crate) fn decode(self, codes: &[u8], scales: &[u8], stride: usize) -> Vec<f32> {
        match self {
            Self::Float(dtype) => dtype.decode_all(codes),
            Self::Remainder => codes.iter().map(|&code| f32::from(code as i8)).collect(),
            Self::Block8(coding, place) => {
                let scales = scales
                    .chunks(stride)
                    .map(|block| bytemuck::pod_read_unaligned(&block[2 * place as usize..][..2]));
                let blocks = codes.chunks(BLOCK).zip(scales);
                blocks
                    .flat_map(|(codes, scale)| {
                        codes.iter().map(move |&code| coding.decode(code, scale))
                    })
                    .collect()
            }
        }
    }
}

impl Optimizer {
    /// Every array that the optimizer keeps for `entry` from step to step.
    pub(crate) fn arrays(&self, entry: &Entry) -> Vec<Array> {
        let (class, memory, shape) = (self.class(entry), &entry.memory, entry.tensor.shape());
        let of_plane = |plane: &Plane| {
            let part = |segment: &super::memory::Segment| {
                let len = segment.elements.end - segment.elements.start;
                let words = segment.planes.part(
                    plane.bytes_before * segments::plane_len(&segment.elements),
                    (len * plane.coding.size()).next_multiple_of(4),
                );
                let scales =
                    segment.scales.clone().filter(|_| matches!(plane.coding, Coding::Block8(..)));
                Part { elements: segment.elements.clone(), words, scales }
            };
            Array {
                name: plane.name,
                coding: plane.coding,
                shape: shape.into(),
                parts: memory.segments.iter().map(part).collect(),
            }
        };
        let mut arrays: Vec<_> =
            class.planes.iter().filter(|plane| plane.name != Plane::STASH).map(of_plane).collect();
        if let Some(side) = memory.side.as_ref().filter(|_| class.form.factored) {
            let layout = FactorLayout::of(&entry.tensor);
            for (name, start, averaged) in [
                ("row_var", layout.row_means, shape.len() - 1),
                ("col_var", layout.column_means, shape.len() - 2),
            ] {
                let mut shape = shape.to_vec();
                shape[averaged] = 1;
                let start = side.body + start;
                arrays.push(Array::of_view(
                    name,
                    &shape,
                    &side.view.slice(start..start + crate::tensor::element_count(&shape)),
                ));
            }
        }
        arrays.extend(
            class
                .rule
                .program
                .input
                .zip(memory.input.as_ref())
                .map(|(name, view)| Array::of_view(name, shape, view)),
        );
        arrays.extend(
            memory.average.as_ref().map(|view| Array::of_view(Array::AVERAGE, shape, view)),
        );
        arrays
    }

    /// Where the step count and scalars of `entry` lie.
    pub(crate) fn counter(&self, entry: &Entry) -> Slice {
        let size = size_of::<abi::Counter>() as u64;
        self.families[entry.family].counters.part(entry.member as u64 * size, size)
    }

    /// A tensor's step count and state, after the work submitted so far.
    pub fn state(&self, tensor: &str) -> Result<Readback<TensorState>> {
        let entry = self.entry(tensor)?;
        let arrays: Vec<_> = self
            .arrays(entry)
            .into_iter()
            .filter(|array| !Array::holds_weights(array.name))
            .collect();
        let parts =
            || arrays.iter().flat_map(|array| array.parts.iter().map(move |part| (array, part)));
        let slices =
            parts().flat_map(|(_, part)| [Some(part.words.clone()), part.scales.clone()]).flatten();
        let sources: Vec<_> = std::iter::once(self.counter(entry)).chain(slices).collect();
        let sizes = |part: &Part| {
            [
                part.len(),
                part.words.size,
                part.scales.as_ref().map_or(0, |scales| scales.size),
                part.scale_stride(),
            ]
            .map(|size| size as usize)
        };
        let layout: Vec<_> =
            parts().map(|(array, part)| (array.name, array.coding, sizes(part))).collect();
        let mut values: BTreeMap<_, _> =
            arrays.iter().map(|array| (array.name, Vec::new())).collect();
        let scalars = self.class(entry).rule.program.scalars.clone();
        self.gpu.read_after(self.gpu.encoder(), &sources, move |bytes| {
            let (counter, mut rest) = bytes.split_at(size_of::<abi::Counter>());
            let counter: abi::Counter = bytemuck::pod_read_unaligned(counter);
            for (name, coding, [len, words, scales, stride]) in layout {
                values.entry(name).or_default().extend(coding.decode(
                    &rest[..len * coding.size() as usize],
                    &rest[words..][..scales],
                    stride,
                ));
                rest = &rest[words + scales..];
            }
            values.extend(
                scalars.into_iter().zip(counter.scalars).map(|(name, value)| (name, vec![value])),
            );
            TensorState { step: counter.step, values }
        })
    }
}
