//! Where a tensor's values and gradients lie in the caller's buffers.

use crate::{Dtype, Error, Result, wgpu};
use std::sync::Arc;

/// A run of elements in a buffer. It may start at any multiple of 4 bytes and have any length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    /// The buffer. Kernels need its `STORAGE` usage; reading and writing from the host need
    /// `COPY_SRC` and `COPY_DST`.
    pub buffer: wgpu::Buffer,
    /// Where the first element starts, in bytes.
    pub offset: u64,
    /// How many elements there are.
    pub len: u64,
    /// Their type.
    pub dtype: Dtype,
}

impl View {
    /// `len` f32 values that start `offset` bytes into `buffer`.
    pub fn new(buffer: &wgpu::Buffer, offset: u64, len: u64) -> Self {
        Self { buffer: buffer.clone(), offset, len, dtype: Dtype::F32 }
    }

    /// All of `buffer` as f32 values.
    pub fn whole(buffer: &wgpu::Buffer) -> Self {
        Self::new(buffer, 0, buffer.size() / 4)
    }

    /// The same start and number of elements, of another type.
    #[must_use]
    pub fn with_dtype(self, dtype: Dtype) -> Self {
        Self { dtype, ..self }
    }

    /// The elements in `range`.
    ///
    /// # Panics
    /// If the range is not within the view.
    #[must_use]
    pub fn slice(&self, range: std::ops::Range<u64>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.len,
            "{range:?} is outside a view of {}",
            self.len
        );
        Self {
            offset: self.offset + range.start * self.dtype.size(),
            len: range.end - range.start,
            ..self.clone()
        }
    }

    /// The view as a binding for your own shader. Its offset must meet the device's alignment, as
    /// that of an [`Arena`](crate::Arena)'s view does.
    pub fn binding(&self) -> wgpu::BindingResource<'_> {
        let size = wgpu::BufferSize::new(self.padded_size().max(4));
        wgpu::BindingResource::Buffer(wgpu::BufferBinding {
            buffer: &self.buffer,
            offset: self.offset,
            size,
        })
    }

    /// Bytes that the elements fill.
    pub(crate) fn size(&self) -> u64 {
        self.len.saturating_mul(self.dtype.size())
    }

    /// Bytes in the words that the elements touch.
    pub(crate) fn padded_size(&self) -> u64 {
        self.size().saturating_add(3) & !3
    }

    /// Checks that the view lies in its buffer, and that the buffer allows `usage`.
    pub(crate) fn check(
        &self,
        usage: wgpu::BufferUsages,
        describe: impl Fn() -> String,
    ) -> Result<()> {
        let (end, size) = (self.offset.saturating_add(self.padded_size()), self.buffer.size());
        if let Some((missing, _)) = (usage - self.buffer.usage()).iter_names().next() {
            Err(Error::MissingUsage { view: describe(), usage: missing.into() })
        } else if !self.offset.is_multiple_of(4) {
            Err(Error::Misaligned { view: describe(), offset: self.offset })
        } else if end > size {
            Err(Error::OutOfBounds { view: describe(), end, size })
        } else {
            Ok(())
        }
    }

    /// Checks that the view has `expected` elements.
    pub(crate) fn check_len(&self, expected: u64, describe: impl Fn() -> String) -> Result<()> {
        if self.len != expected {
            return Err(Error::LengthMismatch { what: describe(), expected, found: self.len });
        }
        Ok(())
    }
}

/// Which rows of a tensor a step updates. The views hold `u32` words and are read on the GPU at each
/// step, so your own shaders may fill them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Rows {
    /// One word for each row. A row is picked when its word is not zero.
    Mask(View),
    /// Row numbers in any order. A repeated row is updated once, and one out of range is ignored.
    List {
        /// The row numbers.
        indices: View,
        /// One word: how many of them count. More than `indices` holds means all of them.
        count: View,
    },
}

/// Added to a source in [`remap_rows`](crate::Optimizer::remap_rows): the row's values are copied, and its state starts
/// afresh.
pub const RESET_STATE: u32 = 1 << 31;

/// A source in [`remap_rows`](crate::Optimizer::remap_rows): the row keeps the values that are in the new view, and its
/// state starts afresh. Any other row that is out of range does the same.
pub const NEW_ROW: u32 = u32::MAX;

/// A second place that a step writes parameters to.
#[derive(Clone, Debug)]
pub(crate) enum Output {
    /// As well as the values, in 16 bits.
    Copy(View),
    /// Instead of the values.
    Destination(View),
}

impl Output {
    pub fn view(&self) -> &View {
        let (Self::Copy(view) | Self::Destination(view)) = self;
        view
    }
}

/// A named parameter tensor, contiguous in row-major order. Cloning it copies no data.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub(crate) name: Arc<str>,
    pub(crate) shape: Arc<[usize]>,
    pub(crate) values: View,
    pub(crate) grad: Option<View>,
    pub(crate) output: Option<Output>,
    pub(crate) rows: Option<Rows>,
    pub(crate) column_rates: Option<Arc<[f32]>>,
}

/// The number of elements in `shape`, or `u64::MAX` if it cannot be counted.
pub(crate) fn element_count(shape: &[usize]) -> u64 {
    shape.iter().fold(1, |count: u64, &side| count.saturating_mul(side as u64))
}

impl Tensor {
    /// A tensor with its values and its gradient. With `None` for the gradient, steps leave the
    /// tensor, its state and its step count as they are.
    pub fn new(
        name: impl Into<Arc<str>>,
        shape: &[usize],
        values: View,
        grad: impl Into<Option<View>>,
    ) -> Self {
        Self {
            name: name.into(),
            shape: shape.into(),
            values,
            grad: grad.into(),
            output: None,
            rows: None,
            column_rates: None,
        }
    }

    /// The same tensor with another gradient, or with none.
    #[must_use]
    pub fn with_grad(self, grad: impl Into<Option<View>>) -> Self {
        Self { grad: grad.into(), ..self }
    }

    /// Also keeps a bf16 or f16 copy of f32 values in `copy`, rounded to nearest, in the same pass.
    #[must_use]
    pub fn with_copy(self, copy: View) -> Self {
        Self { output: Some(Output::Copy(copy)), ..self }
    }

    /// Writes the new values to `destination` and leaves the old ones alone, for callers whose
    /// tensors are immutable. It takes the place of a copy. After each step or switch of weights,
    /// [`rebind`](crate::Optimizer::rebind) the tensor to where its values now lie; until then,
    /// calls that need them return an error.
    #[must_use]
    pub fn with_destination(self, destination: View) -> Self {
        Self { output: Some(Output::Destination(destination)), ..self }
    }

    /// Updates only the picked rows, that is, indices of the first dimension. The others keep their
    /// values and state, and their gradients are neither read nor zeroed.
    #[must_use]
    pub fn with_rows(self, rows: Rows) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// Multiplies the rate by one factor for each element of a row. A factor of 0 holds its column
    /// still.
    #[must_use]
    pub fn with_column_rates(self, factors: &[f32]) -> Self {
        Self { column_rates: Some(factors.into()), ..self }
    }

    /// The tensor's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The tensor's shape. A scalar's is empty.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Where the values lie.
    pub fn values(&self) -> &View {
        &self.values
    }

    /// Where the gradient lies, if there is one.
    pub fn grad(&self) -> Option<&View> {
        self.grad.as_ref()
    }

    pub(crate) fn len(&self) -> u64 {
        self.values.len
    }

    pub(crate) fn has_destination(&self) -> bool {
        matches!(self.output, Some(Output::Destination(_)))
    }

    pub(crate) fn copy(&self) -> Option<&View> {
        self.output.as_ref().filter(|_| !self.has_destination()).map(Output::view)
    }

    pub(crate) fn row_count(&self) -> u64 {
        self.shape.first().map_or(1, |&rows| rows as u64)
    }

    pub(crate) fn row_len(&self) -> u64 {
        element_count(self.shape.get(1..).unwrap_or_default())
    }

    /// The last two dimensions, or 1 where there are none.
    pub(crate) fn matrix_sides(&self) -> [u64; 2] {
        [2, 1].map(|back| self.shape.len().checked_sub(back).map_or(1, |at| self.shape[at] as u64))
    }

    pub(crate) fn describe(&self, part: &str) -> String {
        format!("the {part} of {:?}", self.name)
    }

    /// The views with one element for each parameter.
    pub(crate) fn elementwise_views(&self) -> impl Iterator<Item = (&'static str, &View)> {
        let output = self.output.as_ref().map(|output| match output {
            Output::Copy(view) => ("copy", view),
            Output::Destination(view) => ("destination", view),
        });
        [Some(("values", &self.values)), self.grad.as_ref().map(|view| ("gradient", view)), output]
            .into_iter()
            .flatten()
    }

    /// Checks everything that depends on this tensor alone.
    pub(crate) fn check(&self) -> Result<()> {
        let check = |part, view: &View, len| {
            view.check_len(len, || self.describe(part))?;
            view.check(wgpu::BufferUsages::STORAGE, || self.describe(part))
        };
        let refuse = |reason: &str| Err(Error::unsupported(&self.name, reason));
        for (part, view) in self.elementwise_views() {
            check(part, view, element_count(&self.shape))?;
        }
        let words = match &self.rows {
            Some(Rows::Mask(mask)) => vec![("row mask", mask, self.row_count())],
            Some(Rows::List { indices, count }) => {
                vec![("row list", indices, indices.len), ("row count", count, 1)]
            }
            None => Vec::new(),
        };
        for (part, view, len) in words {
            if view.dtype.size() != 4 {
                return refuse("picks its rows with a 16-bit view; use 32-bit words");
            }
            check(part, view, len)?;
        }
        if let Some(rates) = &self.column_rates {
            if rates.len() as u64 != self.row_len() {
                return Err(Error::LengthMismatch {
                    what: self.describe("column rates"),
                    expected: self.row_len(),
                    found: rates.len() as u64,
                });
            }
            if rates.iter().any(|rate| !rate.is_finite() || *rate < 0.0) {
                return refuse(
                    "has a column rate that is negative or not finite; use factors of 0 or more",
                );
            }
        }
        match &self.output {
            Some(Output::Copy(copy))
                if self.values.dtype != Dtype::F32 || copy.dtype == Dtype::F32 =>
            {
                refuse("has a copy, which needs f32 values and a bf16 or f16 view")
            }
            Some(Output::Destination(view)) if view.dtype != self.values.dtype => {
                refuse("has a destination of another type than its values; use one type for both")
            }
            Some(Output::Destination(_)) if self.rows.is_some() => refuse(
                "has both picked rows and a destination, which would miss the other rows; update it in place",
            ),
            _ => Ok(()),
        }
    }
}

/// Refuses tensors whose views share bytes.
pub(crate) fn check_disjoint<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Result<()> {
    let mut views: Vec<_> = tensors
        .into_iter()
        .filter(|tensor| tensor.len() > 0)
        .flat_map(|tensor| tensor.elementwise_views().map(move |(part, view)| (view, part, tensor)))
        .collect();
    views.sort_by_key(|&(view, ..)| (&view.buffer, view.offset));
    for pair in views.windows(2) {
        let [(first, first_part, first_tensor), (second, second_part, second_tensor)] =
            [pair[0], pair[1]];
        if first.buffer == second.buffer && first.offset + first.size() > second.offset {
            return Err(Error::Overlap {
                first: first_tensor.describe(first_part),
                second: second_tensor.describe(second_part),
            });
        }
    }
    Ok(())
}
