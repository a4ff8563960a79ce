//! Where each tile's sums go, and how many threads form them. Neither depends on the layout or on
//! the order of the tensors, so sums repeat bit for bit.

use super::Entry;
use crate::device::Slice;
use crate::shader::{Class, PREPARE_WORKGROUP, SMALL_WORKGROUP};
use crate::{Gpu, Recipe, Result};
use std::ops::Range;

/// Each tensor is cut into tiles twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// For the update, the probe before it, and the passes between steps.
    Update,
    Measure,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ByPurpose<T>(pub [T; 2]);

impl<T> std::ops::Index<Purpose> for ByPurpose<T> {
    type Output = T;

    fn index(&self, purpose: Purpose) -> &T {
        &self.0[purpose as usize]
    }
}

#[derive(Debug)]
pub(super) struct Sums {
    /// For each entry, the places of its tiles, in the order of the names.
    pub places: ByPurpose<Vec<Range<u64>>>,
    /// For each class.
    pub team_sizes: ByPurpose<Vec<u32>>,
    pub gradient: Slice,
    pub probed: Slice,
}

impl Sums {
    pub fn new(gpu: &Gpu, recipe: &Recipe, classes: &[Class], entries: &[&Entry]) -> Result<Self> {
        let mut order: Vec<_> = (0..entries.len()).collect();
        order.sort_unstable_by_key(|&index| entries[index].tensor.name());
        let purposes = [Purpose::Update, Purpose::Measure];
        let [(updated_places, updated), (measured_places, measured)] = purposes.map(|purpose| {
            let (mut places, mut count) = (vec![0..0; entries.len()], 0);
            for &index in &order {
                places[index] = count..count + entries[index].tilings[purpose].count();
                count = places[index].end;
            }
            (places, count.max(1))
        });
        let measured = if recipe.stages.measures() {
            measured.next_multiple_of(4 * PREPARE_WORKGROUP)
        } else {
            1
        };
        let probed =
            if classes.iter().any(|class| class.rule.program.probes) { updated } else { 1 };
        Ok(Self {
            places: ByPurpose([updated_places, measured_places]),
            team_sizes: ByPurpose(purposes.map(|purpose| team_sizes(classes, entries, purpose))),
            gradient: gpu.table("the tiles' sums", measured * 16)?,
            probed: gpu.table("the tiles' norms", probed * 32)?,
        })
    }
}

/// As many threads as a class's mean tile keeps busy. Few sizes are used, so that few kernels are
/// compiled.
fn team_sizes(classes: &[Class], entries: &[&Entry], purpose: Purpose) -> Vec<u32> {
    /// A step lasts as long as its slowest thread, so no tile may give one more runs than this.
    const MOST_RUNS: u64 = 64;
    // Enough work for a thread to be worth finding its tile, and summing with the others.
    let runs_each = if purpose == Purpose::Measure { 16 } else { 4 };
    let mut totals = vec![(0, 0, 0); classes.len()];
    for entry in entries {
        let (tiling, (len, tiles, longest)) = (entry.tilings[purpose], &mut totals[entry.class]);
        (*len, *tiles) = (*len + tiling.len, *tiles + tiling.count());
        *longest = tiling.len.min(tiling.tile_len).max(*longest);
    }
    let size = |(class, (len, tiles, longest)): (&Class, (u64, u64, u64))| {
        let busy = (len / tiles.max(1) / runs_each).max(longest / MOST_RUNS) / class.run_len;
        let wanted = if class.form.picks_rows { SMALL_WORKGROUP } else { busy };
        let small = [4, 16, 64].into_iter().find(|&size| u64::from(size) >= wanted);
        small.unwrap_or(class.form.tuning.workgroup_size)
    };
    classes.iter().zip(totals).map(size).collect()
}

/// The threads that join one tensor's sums: few, unless some tensor has many tiles.
pub(super) fn norms_team_size<'a>(mut entries: impl Iterator<Item = &'a Entry>) -> u64 {
    let all_short = entries.all(|entry| entry.tilings[Purpose::Update].count() <= 64);
    if all_short { 4 } else { SMALL_WORKGROUP }
}
