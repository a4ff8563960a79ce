//! Plans the row and column means of factored state: sums over blocks, then a fold of those sums.

use super::kernels::{KernelKey, of_window};
use super::memory::Side;
use super::tiles::span_of;
use super::{Entry, Optimizer};
use crate::device::Dispatch;
use crate::plan::{ByRole, Piece, Role, cut, pack};
use crate::shader::{SMALL_WORKGROUP, abi};
use crate::{Error, Result, Tensor, View, wgpu};
use std::ops::Range;

const BLOCK_ROWS: u64 = 64;
const BLOCK_COLUMNS: u64 = 256;
/// A block has fewer rows where they are so long that it would span more elements than this.
const MOST_SPANNED: u64 = 1 << 21;

/// The body of a factored tensor's side storage. Places are in words from its start.
pub(super) struct FactorLayout {
    rows: u64,
    columns: u64,
    matrices: u64,
    block_rows: u64,
    /// Whether a block holds whole matrices. Their sums then go straight into the means.
    whole: bool,
    pub row_means: u64,
    pub column_means: u64,
    /// Each row's mean over its matrix's.
    pub row_factors: u64,
    /// One sum for each block of each row, and likewise for columns.
    row_sums: u64,
    column_sums: u64,
    pub len: u64,
}

impl FactorLayout {
    pub fn of(tensor: &Tensor) -> Self {
        let [rows, columns] = tensor.matrix_sides();
        let matrices = tensor.len() / (rows * columns);
        // One thread adds a block's rows, and one adds the blocks, so tall matrices balance the two.
        let block_rows = (MOST_SPANNED / columns).clamp(1, BLOCK_ROWS.max(rows.isqrt()));
        let (all_rows, all_columns) = (matrices * rows, matrices * columns);
        // The first two words say where the factors are.
        let row_means = 2;
        let column_means = (row_means + all_rows).next_multiple_of(4);
        let row_factors = column_means + all_columns;
        let whole = rows <= block_rows && columns <= BLOCK_COLUMNS;
        let (mut row_sums, mut column_sums, mut len) =
            (row_means, column_means, row_factors + all_rows);
        if !whole {
            row_sums = len;
            column_sums = row_sums + all_rows * columns.div_ceil(BLOCK_COLUMNS);
            len = column_sums + all_columns * rows.div_ceil(block_rows);
        }
        Self {
            rows,
            columns,
            matrices,
            block_rows,
            whole,
            row_means,
            column_means,
            row_factors,
            row_sums,
            column_sums,
            len,
        }
    }

    /// Each block, with the elements that it spans. Its places are relative to those and the body.
    fn blocks(&self) -> impl Iterator<Item = (Range<u64>, abi::FactorBlock)> {
        let Self { rows, columns, matrices, block_rows, .. } = *self;
        let together = if self.whole { (4096 / (rows * columns)).max(1) } else { 1 };
        let corners = cut(0..matrices, together).flat_map(move |batch| {
            cut(0..rows, block_rows).map(move |strip| (batch.clone(), strip))
        });
        corners.flat_map(move |(batch, strip)| {
            cut(0..columns, BLOCK_COLUMNS).map(move |band| {
                let element = |matrix, row, column| (matrix * rows + row) * columns + column;
                let block = abi::FactorBlock {
                    matrices: (batch.end - batch.start) as u32,
                    rows: (strip.end - strip.start) as u32,
                    columns: (band.end - band.start) as u32,
                    stride: columns as u32,
                    row_sums: (self.row_sums
                        + (band.start / BLOCK_COLUMNS * matrices + batch.start) * rows
                        + strip.start) as u32,
                    column_sums: (self.column_sums
                        + (strip.start / block_rows * matrices + batch.start) * columns
                        + band.start) as u32,
                    row_factors: (self.row_factors + batch.start * rows) as u32,
                    ..Default::default()
                };
                (
                    element(batch.start, strip.start, band.start)
                        ..element(batch.end - 1, strip.end - 1, band.end),
                    block,
                )
            })
        })
    }

    fn fold(&self, member: usize, first: u64, body: u32) -> abi::FactorFold {
        abi::FactorFold {
            member: member as u32,
            first: first as u32,
            rows: self.rows as u32,
            columns: self.columns as u32,
            matrices: self.matrices as u32,
            row_parts: self.columns.div_ceil(BLOCK_COLUMNS) as u32,
            column_parts: self.rows.div_ceil(self.block_rows) as u32,
            row_sums: body + self.row_sums as u32,
            column_sums: body + self.column_sums as u32,
            row_means: body + self.row_means as u32,
            column_means: body + self.column_means as u32,
            row_factors: body + self.row_factors as u32,
        }
    }
}

/// One workgroup's piece, with the word of its gradient and its side's body still to be filled in.
type Job<'a, T> = (Piece<(KernelKey, usize), &'a wgpu::Buffer>, Box<dyn Fn(u32, u32) -> T + 'a>);

impl Optimizer {
    pub(super) fn factor_passes(&self) -> Result<Vec<Dispatch>> {
        let factored =
            self.entries.iter().filter(|entry| entry.steps() && self.class(entry).form.factored);
        let factored: Vec<(&Entry, &View, &Side, FactorLayout)> = factored
            .filter_map(|entry| {
                Some((
                    entry,
                    entry.tensor.grad.as_ref()?,
                    entry.memory.side.as_ref()?,
                    FactorLayout::of(&entry.tensor),
                ))
            })
            .collect();
        let (mut sums, mut folds): (Vec<Job<_>>, [Vec<Job<_>>; 2]) = Default::default();
        for &(entry, grad, side, ref layout) in &factored {
            let piece = |key, grad| {
                let spans = ByRole::from_fn(|role| match role {
                    Role::Grad => grad,
                    Role::Side => Some(span_of(&side.view, &(0..side.view.len))),
                    _ => None,
                });
                Piece { key: (key, entry.family), spans, tiles: 1 }
            };
            let body = side.body as u32;
            for (elements, block) in layout.blocks() {
                let span = span_of(grad, &elements);
                let most = self.limits.binding - self.limits.alignment;
                Error::check_limit(
                    || entry.tensor.describe("byte size of a strip of rows"),
                    span.size(),
                    most,
                    "request larger bindings for the device",
                )?;
                let first = (elements.start % (4 / grad.dtype.size())) as u32;
                let place = move |grad, side| abi::FactorBlock {
                    grad,
                    first,
                    row_sums: side + body + block.row_sums,
                    column_sums: side + body + block.column_sums,
                    row_factors: if layout.whole {
                        side + body + block.row_factors
                    } else {
                        abi::NONE
                    },
                    member: entry.member as u32,
                    ..block
                };
                sums.push((
                    piece(KernelKey::FactorSums { class: entry.class }, Some(span)),
                    Box::new(place),
                ));
            }
            for (jobs, scales_rows) in folds.iter_mut().zip([false, true]).filter(|_| !layout.whole)
            {
                let threads =
                    layout.matrices * (layout.rows + if scales_rows { 0 } else { layout.columns });
                for Range { start, .. } in cut(0..threads, SMALL_WORKGROUP) {
                    let key = KernelKey::FactorFold { family: entry.family, scales_rows };
                    jobs.push((
                        piece(key, None),
                        Box::new(move |_, side| layout.fold(entry.member, start, side + body)),
                    ));
                }
            }
        }
        let [fold, scale] = folds;
        Ok([self.dispatch_jobs(sums)?, self.dispatch_jobs(fold)?, self.dispatch_jobs(scale)?]
            .concat())
    }

    fn dispatch_jobs<T: bytemuck::Pod>(&self, jobs: Vec<Job<T>>) -> Result<Vec<Dispatch>> {
        let (pieces, entries): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        let windows = pack(&pieces, self.limits.table_len(size_of::<T>() as u64), &self.limits);
        let tables = windows.iter().map(|window| {
            let word = |piece: usize, role| {
                pieces[piece].spans[role].map_or(0, |span| window.word_of(role, span))
            };
            let table: Vec<_> = window
                .pieces
                .iter()
                .map(|&piece| entries[piece](word(piece, Role::Grad), word(piece, Role::Side)))
                .collect();
            bytemuck::pod_collect_to_vec(&table)
        });
        let tables = self.gpu.constant_tables("the table of blocks", tables)?;
        let dispatches = windows.iter().zip(&tables).map(|(window, table)| {
            self.dispatch(window.key.0, window.key.1, window.tiles, |binding| {
                of_window(window, table, binding)
            })
        });
        dispatches.collect()
    }
}
