//! Finds where each tile's data lies, and turns the tiles into tables and dispatches.

use super::kernels::{KernelKey, of_window};
use super::memory::Segment;
use super::{Entry, Optimizer};
use crate::codec::BLOCK;
use crate::device::{Dispatch, Slice};
use crate::plan::{ByRole, Piece, Role, Span, Window, pack, segments};
use crate::shader::{Binding, TilePass, Variant, abi};
use crate::{Result, View, wgpu};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    family: usize,
    class: usize,
    narrow: bool,
}

/// The tiles that one piece stands for.
struct Stretch<'a> {
    entry: &'a Entry,
    first_partial: u64,
    segment: Option<&'a Segment>,
    elements: Range<u64>,
}

/// Windows over some entries, each with the table of its tiles.
pub(super) struct Tiled<'a> {
    optimizer: &'a Optimizer,
    windows: Vec<(Window<Key, &'a wgpu::Buffer>, Slice)>,
}

/// The words of `view` that hold `elements`.
pub(super) fn span_of<'a>(view: &'a View, elements: &Range<u64>) -> Span<&'a wgpu::Buffer> {
    let [start, end] =
        [elements.start, elements.end].map(|element| view.offset + element * view.dtype.size());
    Span { buffer: &view.buffer, start: start & !3, end: end.next_multiple_of(4) }
}

fn view_of(entry: &Entry, role: Role) -> Option<&View> {
    match role {
        Role::Param => Some(&entry.tensor.values),
        Role::Grad => entry.tensor.grad.as_ref(),
        Role::Output => entry.tensor.output.as_ref().map(|output| output.view()),
        Role::Average => entry.memory.average.as_ref(),
        Role::Input => entry.memory.input.as_ref(),
        Role::State | Role::Scales | Role::Side => None,
    }
}

impl<'a> Stretch<'a> {
    fn span(&self, role: Role) -> Option<Span<&'a wgpu::Buffer>> {
        let whole = |slice: &'a Slice| Span {
            buffer: &slice.buffer,
            start: slice.offset,
            end: slice.offset + slice.size,
        };
        match role {
            Role::State => self.segment.map(|segment| whole(&segment.planes)),
            Role::Scales => self.segment?.scales.as_ref().map(whole),
            Role::Side => {
                self.entry.memory.side.as_ref().map(|side| span_of(&side.view, &(0..side.view.len)))
            }
            _ => view_of(self.entry, role).map(|view| span_of(view, &self.elements)),
        }
    }

    /// Appends the table entries of its tiles.
    fn write(
        &self,
        table: &mut Vec<u32>,
        piece: &Piece<Key, &wgpu::Buffer>,
        window: &Window<Key, &wgpu::Buffer>,
        scale_bytes: u64,
    ) {
        let (tiling, start) = (self.entry.tiling, self.elements.start);
        let segment = self.segment.map_or(start..start, |segment| segment.elements.clone());
        // For each role: the word of the stretch's start, and words for each block of elements.
        let places = ByRole::from_fn(|role| {
            let word = window.word_of(role, piece.spans[role]?);
            Some(match role {
                Role::State | Role::Side => (word, 0),
                Role::Scales => (
                    word + ((start - segment.start) / BLOCK as u64 * scale_bytes / 4) as u32,
                    scale_bytes / 4,
                ),
                _ => (word, BLOCK as u64 / 4 * view_of(self.entry, role)?.dtype.size()),
            })
        });
        for tile in tiling.tiles(self.elements.clone()) {
            let head = abi::Tile {
                member: self.entry.member as u32,
                len: (tile.end - tile.start) as u32,
                first: tile.start as u32,
                partial: (self.first_partial + tiling.index_of(tile.start)) as u32,
                plane_len: segments::plane_len(&segment) as u32,
                plane_offset: (tile.start - segment.start) as u32,
            };
            table.extend_from_slice(bytemuck::cast_slice(&[head]));
            table.extend(places.iter().map(|(_, (word, stride))| {
                word + ((tile.start - start) / BLOCK as u64 * stride) as u32
            }));
        }
    }
}

impl Optimizer {
    /// Plans the tiles of `entries`, each given with its index, over the roles that it `wants`.
    pub(super) fn tile<'a>(
        &'a self,
        entries: impl Iterator<Item = (usize, &'a Entry)>,
        wants: impl Fn(&Entry, Role) -> bool,
    ) -> Result<Tiled<'a>> {
        let most_workgroups =
            self.limits.table_len((size_of::<abi::Tile>() + 4 * Role::ALL.len()) as u64);
        let (mut stretches, mut pieces) = (Vec::new(), Vec::new());
        for (index, entry) in entries {
            let (class, tiling) = (self.class(entry), entry.tiling);
            let roles = ByRole::from_fn(|role| wants(entry, role).then_some(()));
            let ragged_rows = class.form.picks_rows && !class.form.rows_hold_whole_runs;
            let unaligned = roles.iter().any(|(role, ())| {
                view_of(entry, role).is_some_and(|view| !view.offset.is_multiple_of(16))
            });
            // Half the most, so that windows fill well.
            let most_tiles = (self.limits.piece() / 8 / tiling.tile_len).clamp(1, most_workgroups);
            let stateless = entry.memory.segments.is_empty().then_some(None);
            for segment in entry.memory.segments.iter().map(Some).chain(stateless) {
                let range = segment.map_or(0..tiling.len, |segment| segment.elements.clone());
                for elements in tiling.stretches(range, most_tiles, class.run_len) {
                    let len = elements.end - elements.start;
                    let narrow = unaligned || ragged_rows || !len.is_multiple_of(class.run_len);
                    let stretch =
                        Stretch { entry, first_partial: self.sums.first[index], segment, elements };
                    let spans =
                        ByRole::from_fn(|role| roles[role].and_then(|()| stretch.span(role)));
                    pieces.push(Piece {
                        key: Key { family: entry.family, class: entry.class, narrow },
                        spans,
                        workgroups: len.div_ceil(tiling.tile_len),
                    });
                    stretches.push(stretch);
                }
            }
        }
        let windows = pack(&pieces, most_workgroups, &self.limits);
        let table = |window: &Window<Key, _>| {
            let mut table = Vec::with_capacity(
                window.workgroups as usize
                    * (size_of::<abi::Tile>() / 4 + window.homes.iter().count()),
            );
            let scale_bytes = self.classes[window.key.class].scale_bytes_per_block();
            window.pieces.iter().for_each(|&piece| {
                stretches[piece].write(&mut table, &pieces[piece], window, scale_bytes)
            });
            table
        };
        let tables = self.gpu.constant_tables("the table of tiles", windows.iter().map(table))?;
        Ok(Tiled { optimizer: self, windows: windows.into_iter().zip(tables).collect() })
    }
}

impl Tiled<'_> {
    /// One dispatch of `pass` for each window that needs it. `extra` replaces or adds a binding.
    pub fn dispatches(
        &self,
        pass: TilePass,
        extra: Option<(Binding, &Slice)>,
    ) -> Result<Vec<Dispatch>> {
        let optimizer = self.optimizer;
        let needed = self.windows.iter().filter(|(window, _)| {
            pass != TilePass::Probe || optimizer.classes[window.key.class].rule.program.probes
        });
        needed
            .map(|(window, table)| {
                let Key { family, class, narrow } = window.key;
                let key = KernelKey::Tile {
                    class,
                    pass,
                    variant: Variant { homes: window.homes, narrow },
                };
                optimizer.dispatch(key, family, window.workgroups, |binding| match extra {
                    Some((replaced, slice)) if replaced == binding => Some(slice.clone()),
                    _ => of_window(window, table, binding),
                })
            })
            .collect()
    }

    pub fn table_bytes(&self) -> u64 {
        self.windows.iter().map(|(_, table)| table.size).sum()
    }
}
