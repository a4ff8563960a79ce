//! Allocates tensors for callers who have no buffers yet.

use super::{Gpu, WORKING};
use crate::tensor::element_count;
use crate::{Dtype, Error, Result, Tensor, View};
use std::collections::HashMap;

/// Zeroed tensors with gradients, packed into a few buffers so that a step takes a few dispatches.
/// Each view is aligned for 16-byte loads and for [`View::binding`].
///
/// Values and gradients lie in separate buffers, so a shader can bind the first read-only and the
/// second read-write. Two gradients in one dispatch must both be read-write, as wgpu requires.
#[derive(Clone, Debug)]
pub struct Arena {
    tensors: Vec<Tensor>,
    by_name: HashMap<String, usize>,
}

impl Arena {
    /// Allocates f32 tensors from names and shapes.
    pub fn new(
        gpu: &Gpu,
        shapes: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[usize]>)>,
    ) -> Result<Self> {
        Self::with_dtype(gpu, Dtype::F32, shapes)
    }

    /// Allocates tensors whose values and gradients have the type `dtype`.
    pub fn with_dtype(
        gpu: &Gpu,
        dtype: Dtype,
        shapes: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[usize]>)>,
    ) -> Result<Self> {
        let shapes: Vec<_> = shapes.into_iter().collect();
        let mut by_name = HashMap::new();
        for (index, (name, _)) in shapes.iter().enumerate() {
            if by_name.insert(name.as_ref().to_owned(), index).is_some() {
                return Err(Error::DuplicateName { kind: "tensor", name: name.as_ref().into() });
            }
        }
        let lens: Vec<_> = shapes
            .iter()
            .map(|(name, shape)| (name.as_ref(), element_count(shape.as_ref())))
            .collect();
        let values = gpu.allocate_views("the values", dtype, &lens)?;
        let grads = gpu.allocate_views("the gradient", dtype, &lens)?;
        let tensors = shapes.iter().zip(values).zip(grads);
        let tensors = tensors.map(|(((name, shape), values), grad)| {
            Tensor::new(name.as_ref(), shape.as_ref(), values, grad)
        });
        Ok(Self { tensors: tensors.collect(), by_name })
    }

    /// Every tensor, in the order given.
    pub fn tensors(&self) -> Vec<Tensor> {
        self.tensors.clone()
    }

    /// The tensor called `name`.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        let index = self.by_name.get(name);
        index
            .map(|&index| &self.tensors[index])
            .ok_or_else(|| Error::unknown("tensor", name, self.tensors.iter().map(Tensor::name)))
    }

    /// Where the values of the tensor called `name` lie.
    pub fn values(&self, name: &str) -> Result<&View> {
        Ok(self.tensor(name)?.values())
    }

    /// Where the gradient of the tensor called `name` lies.
    pub fn grad(&self, name: &str) -> Result<&View> {
        Ok(self.tensor(name)?.grad().expect("an arena gives every tensor a gradient"))
    }
}

impl Gpu {
    /// One bindable, zeroed view for each tensor's name and length. Buffers are filled up to the
    /// size of a binding; a longer view gets one to itself.
    pub(crate) fn allocate_views(
        &self,
        part: &str,
        dtype: Dtype,
        lens: &[(&str, u64)],
    ) -> Result<Vec<View>> {
        let limits = crate::plan::Limits::from(self.limits());
        let size = |len: u64| {
            len.max(1)
                .saturating_mul(dtype.size())
                .checked_next_multiple_of(limits.alignment)
                .unwrap_or(u64::MAX)
        };
        let mut views = Vec::with_capacity(lens.len());
        let mut rest = lens;
        while let Some(&(name, len)) = rest.first() {
            let (mut count, mut bytes) = (1, size(len));
            while let Some(more) = rest
                .get(count)
                .map(|next| size(next.1))
                .filter(|more| bytes.saturating_add(*more) <= limits.own_buffer())
            {
                (count, bytes) = (count + 1, bytes + more);
            }
            let buffer = self.allocate(&format!("{part} of {name:?}"), bytes, WORKING)?;
            let mut offset = 0;
            for &(_, len) in &rest[..count] {
                views.push(View::new(&buffer, offset, len).with_dtype(dtype));
                offset += size(len);
            }
            rest = &rest[count..];
        }
        Ok(views)
    }
}
