//! Places the optimizer's own per-element data in buffers.
//!
//! A tensor's state is one or more segments. Each is a few planes, one after another, with a plane
//! for each state. A buffer is never larger than a binding, so one binding reaches every plane.

use super::Tiling;
use crate::codec::BLOCK;
use std::ops::Range;

/// What one tensor needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    pub tiling: Tiling,
    /// Over all planes.
    pub bytes_per_element: u64,
    pub scale_bytes_per_block: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Placed {
    pub elements: Range<u64>,
    pub buffer: usize,
    pub offset: u64,
    /// In the buffer of scales that goes with `buffer`.
    pub scales_offset: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BufferSizes {
    pub planes: u64,
    pub scales: u64,
}

/// Planes are padded to whole blocks, which keeps each one aligned to 16 bytes.
pub(crate) fn plane_len(elements: &Range<u64>) -> u64 {
    (elements.end - elements.start).next_multiple_of(BLOCK as u64)
}

/// Fills buffers of `capacity` bytes, which must hold any one tile, with segments of at most
/// `most_tiles` tiles. Returns each tensor's segments, and the buffers' sizes.
pub(crate) fn place(
    needs: &[Need],
    capacity: u64,
    most_tiles: u64,
) -> (Vec<Vec<Placed>>, Vec<BufferSizes>) {
    let mut buffers = vec![BufferSizes::default()];
    let mut place_one = |need: &Need| {
        let (Tiling { len, tile_len, .. }, mut segments, mut start) = (need.tiling, Vec::new(), 0);
        while start < len && need.bytes_per_element > 0 {
            let buffer = buffers.len() - 1;
            let used = &mut buffers[buffer];
            let room = (capacity - used.planes) / need.bytes_per_element;
            let fitting =
                if plane_len(&(start..len)) <= room { len - start } else { room - room % tile_len };
            if fitting == 0 {
                buffers.push(BufferSizes::default());
                continue;
            }
            let elements = start..start + fitting.min(most_tiles.saturating_mul(tile_len));
            let (padded, offset, scales_offset) = (plane_len(&elements), used.planes, used.scales);
            used.planes += padded * need.bytes_per_element;
            used.scales += padded / BLOCK as u64 * need.scale_bytes_per_block;
            start = elements.end;
            segments.push(Placed { elements, buffer, offset, scales_offset });
        }
        segments
    };
    (needs.iter().map(&mut place_one).collect(), buffers)
}
