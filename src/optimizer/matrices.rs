//! Plans Newton-Schulz iterations, on batches of matrices that have one shape and group.

use super::kernels::KernelKey;
use super::{Entry, Optimizer};
use crate::device::{Dispatch, Slice};
use crate::shader::{Binding, MatrixPass, SMALL_WORKGROUP, abi};
use crate::{Error, Result, View};

/// The side of the square that a workgroup of a product makes.
const TILE: u64 = 64;
/// Batches share their working matrices. One this large already fills any GPU.
const BATCH_BYTES: u64 = 256 << 20;

struct Batch<'a> {
    first: &'a Entry,
    side: &'a View,
    /// Bytes from one matrix's side storage to the next's.
    stride: u64,
    matrices: u64,
    /// The two sides, padded to whole tiles.
    long: u64,
    short: u64,
}

impl Batch<'_> {
    /// Bytes in the tall matrices, and in the square ones.
    fn sizes(&self) -> [u64; 2] {
        [self.long, self.short].map(|side| 4 * self.matrices * side * self.short)
    }
}

impl Optimizer {
    fn batches(&self) -> Result<Vec<Batch<'_>>> {
        let matrices = self
            .entries
            .iter()
            .filter(|entry| entry.steps() && self.class(entry).rule.program.orthogonalizes);
        let mut matrices: Vec<_> =
            matrices.filter_map(|entry| Some((entry, &entry.memory.side.as_ref()?.view))).collect();
        let kind = |entry: &Entry| {
            let [rows, columns] =
                entry.tensor.matrix_sides().map(|side| side.next_multiple_of(TILE));
            (entry.group, rows.max(columns), rows.min(columns))
        };
        matrices.sort_by_key(|&(entry, side)| (kind(entry), &side.buffer, side.offset));
        let mut batches: Vec<Batch> = Vec::new();
        for (entry, side) in matrices {
            let (_, long, short) = kind(entry);
            let (bytes, limit) = (4 * long * short, self.limits.own_buffer());
            Error::check_limit(
                || entry.tensor.describe("padded byte size"),
                bytes,
                limit,
                "request larger bindings and buffers for the device, or give it another rule",
            )?;
            match batches.last_mut() {
                Some(batch)
                    if (kind(batch.first), &batch.side.buffer) == (kind(entry), &side.buffer)
                        && (batch.matrices == 1
                            || side.offset
                                == batch.side.offset + batch.matrices * batch.stride)
                        && (batch.matrices + 1) * bytes <= limit.min(BATCH_BYTES) =>
                {
                    batch.stride = (side.offset - batch.side.offset) / batch.matrices;
                    batch.matrices += 1;
                }
                _ => {
                    batches.push(Batch { first: entry, side, stride: 0, matrices: 1, long, short })
                }
            }
        }
        Ok(batches)
    }

    /// Makes sure that the two tall and two square working buffers hold every batch.
    pub(super) fn reserve_products(&mut self) -> Result<()> {
        let sizes: Vec<_> = self.batches()?.iter().map(Batch::sizes).collect();
        let needed =
            [0, 0, 1, 1].map(|kind| sizes.iter().map(|sizes| sizes[kind]).max().unwrap_or(0));
        let held = |index: usize| self.cache.products.get(index).map_or(0, |slice| slice.size);
        if (0..).zip(needed).any(|(index, bytes)| bytes > held(index)) {
            self.cache.products = needed
                .iter()
                .map(|&bytes| self.gpu.table("Muon's working matrices", bytes))
                .collect::<Result<_>>()?;
        }
        Ok(())
    }

    pub(super) fn matrix_passes(&self) -> Result<Vec<Dispatch>> {
        let mut dispatches = Vec::new();
        for batch in self.batches()? {
            let [first, second, gram, polynomial] =
                [0, 1, 2, 3].map(|index| &self.cache.products[index]);
            let (family, tall) = (batch.first.family, [first, second]);
            let uniform = self.gpu.uniform(&abi::MatrixBatch {
                member: batch.first.member as u32,
                matrices: batch.matrices as u32,
                side: (batch.side.offset / 4) as u32,
                side_stride: (batch.stride / 4) as u32,
                long: batch.long as u32,
                short: batch.short as u32,
            })?;
            let dispatch = |pass, [left, right, product]: [&Slice; 3]| {
                let [tall_bytes, square_bytes] = batch.sizes();
                let workgroups = match pass {
                    MatrixPass::Pack | MatrixPass::Unpack => tall_bytes / 16 / SMALL_WORKGROUP,
                    MatrixPass::Gram | MatrixPass::Polynomial => square_bytes / 4 / (TILE * TILE),
                    MatrixPass::Apply => tall_bytes / 4 / (TILE * TILE),
                };
                self.dispatch(KernelKey::Matrix { family, pass }, family, workgroups, |binding| {
                    match binding {
                        Binding::Arguments => Some(uniform.clone()),
                        Binding::Role(_) => Some(Slice::from(&batch.side.buffer)),
                        Binding::Left => Some(left.clone()),
                        Binding::Right => Some(right.clone()),
                        Binding::Product => Some(product.clone()),
                        _ => None,
                    }
                })
            };
            let iteration = |from: usize| -> Result<_> {
                Ok([
                    dispatch(MatrixPass::Gram, [tall[from], tall[from], gram])?,
                    dispatch(MatrixPass::Polynomial, [gram, gram, polynomial])?,
                    dispatch(MatrixPass::Apply, [tall[from], polynomial, tall[1 - from]])?,
                ])
            };
            let (iterations, steps) = (
                [iteration(0)?, iteration(1)?],
                self.definitions[batch.first.group].newton_schulz_steps as usize,
            );
            dispatches.push(dispatch(MatrixPass::Pack, [first; 3])?);
            dispatches.extend(iterations.iter().cycle().take(steps).flatten().cloned());
            dispatches.push(dispatch(MatrixPass::Unpack, [tall[steps % 2]; 3])?);
        }
        Ok(dispatches)
    }
}
