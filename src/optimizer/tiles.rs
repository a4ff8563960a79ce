//! Finds where each tile's data lies, and turns the tiles into tables and dispatches.

use super::kernels::{KernelKey, of_window};
use super::memory::Segment;
use super::sums::Purpose;
use super::{Entry, Optimizer};
use crate::codec::BLOCK;
use crate::device::{Dispatch, Slice};
use crate::plan::{ByRole, MOST_BANKS, Piece, Role, Span, Tiling, Window, bundle, pack, segments};
use crate::shader::{Binding, LARGEST_ENTRY, TilePass, Variant, Word};
use crate::{Result, View, wgpu};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    family: usize,
    class: usize,
    narrow: bool,
    team_size: u32,
}

/// The tiles that one piece stands for.
struct Stretch<'a> {
    entry: &'a Entry,
    tiling: Tiling,
    first_partial: u64,
    segment: Option<&'a Segment>,
    elements: Range<u64>,
}

/// The windows of one dispatch.
type Bundle<'a> = Vec<Window<Key, &'a wgpu::Buffer>>;

/// Windows over some entries, with the table of each dispatch's tiles.
pub(super) struct Tiled<'a> {
    optimizer: &'a Optimizer,
    bundles: Vec<(Bundle<'a>, Slice)>,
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
        words: &[Word],
        piece: &Piece<Key, &wgpu::Buffer>,
        window: &Window<Key, &wgpu::Buffer>,
        bank: u64,
        scale_words: u64,
    ) {
        let (tiling, Range { start, end }) = (self.tiling, self.elements.clone());
        let segment = self.segment.map_or(start..start, |segment| segment.elements.clone());
        let blocks = |elements: u64| elements / BLOCK as u64;
        // Each word at the first tile, and what the next tile adds to it.
        let progression = |word| match word {
            Word::Member => (self.entry.member as u64, 0),
            Word::Len => (tiling.tile_len, 0),
            Word::First => (start, tiling.tile_len),
            Word::Partial => (self.first_partial + tiling.index_of(start), 1),
            Word::PlaneLen => (segments::plane_len(&segment), 0),
            Word::PlaneOffset => (start - segment.start, tiling.tile_len),
            Word::Bank => (bank, 0),
            Word::Place(role) => {
                let place = piece.spans[role].map_or(0, |span| window.word_of(role, span).into());
                match view_of(self.entry, role) {
                    Some(view) => (place, tiling.tile_len * view.dtype.size() / 4),
                    None if role == Role::Scales => (
                        place + blocks(start - segment.start) * scale_words,
                        blocks(tiling.tile_len) * scale_words,
                    ),
                    None => (place, 0),
                }
            }
        };
        let [mut entry, mut steps] = [[0u32; LARGEST_ENTRY as usize / 4]; 2];
        for (index, (first, step)) in words.iter().copied().map(progression).enumerate() {
            (entry[index], steps[index]) = (first as u32, step as u32);
        }
        let len = words.iter().position(|&word| word == Word::Len).unwrap_or_default();
        for tile in tiling.tiles(start..end) {
            entry[len] = (tile.end - tile.start) as u32;
            table.extend_from_slice(&entry[..words.len().next_multiple_of(4)]);
            entry = std::array::from_fn(|index| entry[index].wrapping_add(steps[index]));
        }
    }
}

impl Optimizer {
    /// Plans the tiles of `entries`, each given with its index, over the roles that it `wants`.
    pub(super) fn tile<'a>(
        &'a self,
        purpose: Purpose,
        entries: impl Iterator<Item = (usize, &'a Entry)>,
        wants: impl Fn(&Entry, Role) -> bool,
    ) -> Result<Tiled<'a>> {
        let table_len = self.limits.table_len(LARGEST_ENTRY);
        let (mut stretches, mut pieces) = (Vec::new(), Vec::new());
        for (index, entry) in entries {
            let (class, tiling) = (self.class(entry), entry.tilings[purpose]);
            let team_size = self.sums.team_sizes[purpose][entry.class];
            let roles = ByRole::from_fn(|role| wants(entry, role).then_some(()));
            let ragged_rows = class.form.picks_rows && !class.form.rows_hold_whole_runs;
            let unaligned = roles.iter().any(|(role, ())| {
                view_of(entry, role).is_some_and(|view| !view.offset.is_multiple_of(16))
            });
            // Half the most, so that windows fill well.
            let most_tiles = (self.limits.piece() / 8 / tiling.tile_len).clamp(1, table_len);
            let segments =
                if roles[Role::State].is_some() { &entry.memory.segments[..] } else { &[] };
            for segment in segments.iter().map(Some).chain(segments.is_empty().then_some(None)) {
                let range = segment.map_or(0..tiling.len, |segment| segment.elements.clone());
                for elements in tiling.stretches(range, most_tiles, class.run_len) {
                    let len = elements.end - elements.start;
                    let narrow = unaligned || ragged_rows || !len.is_multiple_of(class.run_len);
                    let stretch = Stretch {
                        entry,
                        tiling,
                        first_partial: self.sums.places[purpose][index].start,
                        segment,
                        elements,
                    };
                    let spans =
                        ByRole::from_fn(|role| roles[role].and_then(|()| stretch.span(role)));
                    pieces.push(Piece {
                        key: Key { family: entry.family, class: entry.class, narrow, team_size },
                        spans,
                        tiles: len.div_ceil(tiling.tile_len),
                    });
                    stretches.push(stretch);
                }
            }
        }
        let bundles = bundle(pack(&pieces, table_len, &self.limits), table_len, &self.limits);
        let table = |bundle: &Bundle| {
            let class = &self.classes[bundle[0].key.class];
            let variant = self.variant(bundle);
            let (words, scale_words) = (variant.words(class), class.scale_bytes_per_block() / 4);
            let entries = tile_count(bundle).next_multiple_of(variant.teams());
            let padded_len = entries as usize * words.len().next_multiple_of(4);
            let mut table = Vec::with_capacity(padded_len);
            for (bank, window) in (0..).zip(bundle) {
                for &piece in &window.pieces {
                    stretches[piece].write(
                        &mut table,
                        &words,
                        &pieces[piece],
                        window,
                        bank,
                        scale_words,
                    );
                }
            }
            table.resize(padded_len, 0);
            table
        };
        let tables = self.gpu.constant_tables("the table of tiles", bundles.iter().map(table))?;
        Ok(Tiled { optimizer: self, bundles: bundles.into_iter().zip(tables).collect() })
    }

    /// A bundle of several gets every bank that fits, so that few kernels are compiled.
    fn variant(&self, bundle: &Bundle) -> Variant {
        let Window { key: Key { narrow, team_size, .. }, homes, .. } = bundle[0];
        Variant {
            homes,
            narrow,
            team_size,
            banks: if bundle.len() > 1 { bundle[0].banks(&self.limits) } else { 1 },
        }
    }

    /// Something to bind in a bank that no tile uses. No two are the same bytes.
    fn spare_bank(&self, role: Role, bank: u32) -> Slice {
        let place = role as u64 * u64::from(MOST_BANKS) + u64::from(bank);
        Slice::from(&self.spare_banks).part(place * self.limits.alignment, 16)
    }
}

fn tile_count(bundle: &Bundle) -> u64 {
    bundle.iter().map(|window| window.tiles).sum()
}

impl Tiled<'_> {
    /// One dispatch of `pass` for each bundle that needs it. `extra` replaces or adds a binding.
    pub fn dispatches(
        &self,
        pass: TilePass,
        extra: Option<(Binding, &Slice)>,
    ) -> Result<Vec<Dispatch>> {
        let optimizer = self.optimizer;
        let needed = self.bundles.iter().filter(|(bundle, _)| {
            pass != TilePass::Probe || optimizer.classes[bundle[0].key.class].rule.program.probes
        });
        needed
            .map(|(bundle, table)| {
                let Key { family, class, .. } = bundle[0].key;
                let variant = optimizer.variant(bundle);
                let workgroups = tile_count(bundle).div_ceil(variant.teams());
                optimizer.dispatch(
                    KernelKey::Tile { class, pass, variant },
                    family,
                    workgroups,
                    |binding| match (binding, extra) {
                        (_, Some((replaced, slice))) if replaced == binding => Some(slice.clone()),
                        (Binding::Bank(role, bank), _) => match bundle.get(bank as usize) {
                            Some(window) => of_window(window, table, Binding::Role(role)),
                            None => Some(optimizer.spare_bank(role, bank)),
                        },
                        _ => of_window(&bundle[0], table, binding),
                    },
                )
            })
            .collect()
    }

    pub fn table_bytes(&self) -> u64 {
        self.bundles.iter().map(|(_, table)| table.size).sum()
    }
}
