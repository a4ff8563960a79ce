//! How a tensor is cut into tiles. The cut depends only on the tensor's length, never on where it
//! lies, so sums over tiles repeat bit for bit in any layout.

use std::ops::Range;

/// A tile this short is not worth splitting into a 16-byte part and a tail.
const SHORTEST_BODY: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tiling {
    pub len: u64,
    pub tile_len: u64,
    /// Where the tail starts: the few last elements that fill no run, in a tile of their own.
    body_len: u64,
}

impl Tiling {
    /// Tiles of `tile_len`, a multiple of `run_len`.
    pub fn dense(len: u64, tile_len: u64, run_len: u64) -> Self {
        let tail = if len % tile_len >= SHORTEST_BODY { len % run_len } else { 0 };
        Self { len, tile_len, body_len: len - tail }
    }

    /// Tiles of whole rows: a multiple of 32, so that their bits fill words, and at most 1,024.
    pub fn by_rows(len: u64, row_len: u64, wanted_len: u64) -> Self {
        let rows = (wanted_len / row_len.max(1) / 32).clamp(1, 32) * 32;
        Self { len, tile_len: rows * row_len.max(1), body_len: len }
    }

    pub fn count(&self) -> u64 {
        self.body_len.div_ceil(self.tile_len) + u64::from(self.body_len < self.len)
    }

    /// The number of the tile that starts at `element`.
    pub fn index_of(&self, element: u64) -> u64 {
        element.div_ceil(self.tile_len)
    }

    /// Cuts `range`, which starts at a tile, into stretches of at most `most_tiles` tiles. A tile
    /// that does not end on a run gets a stretch to itself, since it needs word-by-word access.
    pub fn stretches(
        &self,
        range: Range<u64>,
        most_tiles: u64,
        run_len: u64,
    ) -> impl Iterator<Item = Range<u64>> + use<> {
        let ragged = match self.len {
            len if len.is_multiple_of(run_len) => len,
            _ if self.body_len < self.len => self.body_len,
            len => len - len % self.tile_len,
        };
        let split = ragged.clamp(range.start, range.end);
        let step = most_tiles * self.tile_len;
        cut(range.start..split, step).chain(cut(split..range.end, step))
    }

    /// The tiles of one stretch.
    pub fn tiles(&self, stretch: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        cut(stretch, self.tile_len)
    }
}

/// `range` in parts of at most `step`.
pub(crate) fn cut(range: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> {
    let Range { start, end } = range;
    (0..(end - start).div_ceil(step))
        .map(move |part| start + part * step..end.min(start + (part + 1) * step))
}
