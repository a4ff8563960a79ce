//! Allocates what the optimizer keeps for each tensor.

use super::Entry;
use super::factors::FactorLayout;
use super::sums::{ByPurpose, Purpose};
use crate::codec::BLOCK;
use crate::device::{Slice, WORKING};
use crate::plan::segments::{self, Need};
use crate::plan::{Limits, Role, Tiling};
use crate::shader::{Class, abi};
use crate::{Dtype, Error, Gpu, Result, Tensor, View};
use std::ops::Range;

/// The longest row that can be picked. A tile holds at least 32 rows.
const MOST_PICKED_ROW_LEN: u64 = 1 << 17;
/// One thread adds a row's partial sums, and lavapipe ends a thread's loops after 65,535 rounds.
const MOST_FACTORED_COLUMNS: u64 = 1 << 23;
/// A tile of picked rows has this many elements for each run of a dense tile, since few of its rows
/// are usually picked.
const PICKED_ELEMENTS: u64 = 64;
/// A tile for measuring is this many times longer, since it moves few bytes for each element and
/// ends in a sum over its workgroup.
const MEASURED_TILES: u64 = 4;

#[derive(Debug, Default)]
pub(super) struct Memory {
    pub segments: Vec<Segment>,
    pub average: Option<View>,
    pub input: Option<View>,
    pub side: Option<Side>,
}

#[derive(Debug)]
pub(super) struct Segment {
    pub elements: Range<u64>,
    pub planes: Slice,
    pub scales: Option<Slice>,
}

/// Words that kernels reach at random: a header, the column rates, and a body that holds the row
/// bits, the factors or the matrix to orthogonalize.
#[derive(Debug)]
pub(super) struct Side {
    pub view: View,
    /// The word at which the body starts.
    pub body: u64,
}

/// Checks that `class` can serve `tensor`, and cuts it into tiles.
pub(super) fn tilings(
    tensor: &Tensor,
    class: &Class,
    limits: &Limits,
) -> Result<ByPurpose<Tiling>> {
    let (form, program) = (&class.form, &class.rule.program);
    program.check_suits(tensor.name(), tensor.shape(), form.picks_rows)?;
    if class.has(Role::Side) {
        Error::check_limit(
            || tensor.describe("length"),
            tensor.len(),
            u32::MAX.into(),
            "split the tensor",
        )?;
    }
    if form.factored {
        Error::check_limit(
            || tensor.describe("last dimension"),
            tensor.matrix_sides()[1],
            MOST_FACTORED_COLUMNS,
            "give it more and shorter rows",
        )?;
    }
    let tile_len = u64::from(form.tuning.tile_runs) * class.run_len;
    let tilings = if form.picks_rows {
        check_rows(tensor, class)?;
        Error::check_limit(
            || tensor.describe("row length"),
            tensor.row_len(),
            MOST_PICKED_ROW_LEN,
            "give it more and shorter rows",
        )?;
        [Tiling::by_rows(
            tensor.len(),
            tensor.row_len(),
            PICKED_ELEMENTS * u64::from(form.tuning.tile_runs),
        ); 2]
    } else {
        // With no state, a tile moves few bytes for the cost of starting it.
        let updated = if class.has(Role::State) { 1 } else { 2 };
        [updated, MEASURED_TILES]
            .map(|tiles| Tiling::dense(tensor.len(), tiles * tile_len, class.run_len))
    };
    let [updated, measured] =
        tilings.map(|tiling| tiling.tile_len.min(tiling.len.next_multiple_of(BLOCK as u64)));
    let (what, remedy) = (
        || tensor.describe("byte size of a tile"),
        "request larger bindings and buffers for the device",
    );
    Error::check_limit(what, measured * 4, limits.piece(), remedy)?;
    Error::check_limit(
        what,
        updated * class.state_bytes_per_element(),
        limits.own_buffer(),
        remedy,
    )?;
    Ok(ByPurpose(tilings))
}

/// Checks that each row can be updated or moved without touching its neighbours.
pub(super) fn check_rows(tensor: &Tensor, class: &Class) -> Result<()> {
    let (len, multiple) = (tensor.row_len(), class.row_multiple());
    if !len.is_multiple_of(multiple) {
        let reason = format!(
            "has rows of {len}, but in its formats {multiple} elements share a word or a scale; pad the rows to a multiple of {multiple}, or use f32"
        );
        return Err(Error::unsupported(tensor.name(), reason));
    }
    Ok(())
}

/// Gives each entry fresh memory. One that picks rows is likely to have them remapped, so it gets
/// buffers of its own, which are then freed.
pub(super) fn allocate<'a>(
    gpu: &Gpu,
    classes: &[Class],
    entries: impl Iterator<Item = &'a mut Entry>,
) -> Result<()> {
    let (mut apart, mut together): (Vec<_>, Vec<_>) =
        entries.partition(|entry| entry.tensor.rows.is_some());
    apart
        .chunks_mut(1)
        .chain([&mut together[..]])
        .try_for_each(|entries| allocate_together(gpu, classes, entries))
}

fn allocate_together(gpu: &Gpu, classes: &[Class], entries: &mut [&mut Entry]) -> Result<()> {
    allocate_segments(gpu, classes, entries)?;
    let views = |entries: &[&mut Entry], part, role| {
        let chosen: Vec<_> =
            (0..entries.len()).filter(|&index| classes[entries[index].class].has(role)).collect();
        let lens: Vec<_> = chosen
            .iter()
            .map(|&index| (entries[index].tensor.name(), entries[index].tensor.len()))
            .collect();
        gpu.allocate_views(part, Dtype::F32, &lens).map(|views| chosen.into_iter().zip(views))
    };
    for (index, view) in views(entries, "the average", Role::Average)? {
        entries[index].memory.average = Some(view);
    }
    for (index, view) in views(entries, "the input", Role::Input)? {
        entries[index].memory.input = Some(view);
    }
    allocate_sides(gpu, classes, entries)
}

fn allocate_segments(gpu: &Gpu, classes: &[Class], entries: &mut [&mut Entry]) -> Result<()> {
    let need = |entry: &&mut Entry| {
        let class = &classes[entry.class];
        Need {
            tiling: entry.tilings[Purpose::Update],
            bytes_per_element: class.state_bytes_per_element(),
            scale_bytes_per_block: class.scale_bytes_per_block(),
        }
    };
    let needs: Vec<_> = entries.iter().map(need).collect();
    let most_tiles = if classes[0].form.tuning.interleave_state { 1 } else { u64::MAX };
    let (placed, sizes) =
        segments::place(&needs, Limits::from(gpu.limits()).own_buffer(), most_tiles);
    let allocate =
        |what, bytes| gpu.allocate(what, bytes, WORKING).map(|buffer| Slice::from(&buffer));
    let buffers = sizes.iter().map(|size| {
        Ok((allocate("the state", size.planes)?, allocate("the state's scales", size.scales)?))
    });
    let buffers = buffers.collect::<Result<Vec<_>>>()?;
    for ((entry, need), placed) in entries.iter_mut().zip(needs).zip(placed) {
        let segment = |placed: segments::Placed| {
            let ((planes, scales), len) =
                (&buffers[placed.buffer], segments::plane_len(&placed.elements));
            let scale_bytes = len / BLOCK as u64 * need.scale_bytes_per_block;
            Segment {
                planes: planes.part(placed.offset, len * need.bytes_per_element),
                scales: (scale_bytes > 0).then(|| scales.part(placed.scales_offset, scale_bytes)),
                elements: placed.elements,
            }
        };
        entry.memory.segments = placed.into_iter().map(segment).collect();
    }
    Ok(())
}

fn allocate_sides(gpu: &Gpu, classes: &[Class], entries: &mut [&mut Entry]) -> Result<()> {
    let mut chosen: Vec<_> = entries
        .iter_mut()
        .filter(|entry| classes[entry.class].has(Role::Side) && entry.tensor.len() > 0)
        .collect();
    // Matrices that can share a batch then lie side by side.
    chosen.sort_by_key(|entry| (entry.group, entry.tensor.matrix_sides(), entry.class));
    let plans: Vec<_> =
        chosen.iter().map(|entry| plan_side(entry, &classes[entry.class])).collect();
    let lens: Vec<_> =
        chosen.iter().zip(&plans).map(|(entry, (_, len))| (entry.tensor.name(), *len)).collect();
    let limit = Limits::from(gpu.limits()).own_buffer();
    for (name, len) in &lens {
        let remedy = "request larger bindings and buffers for the device, or split the tensor";
        Error::check_limit(
            || format!("the byte size of the working memory of {name:?}"),
            len * 4,
            limit,
            remedy,
        )?;
    }
    let views = gpu.allocate_views("the working memory", Dtype::F32, &lens)?;
    for ((entry, (start, _)), view) in chosen.into_iter().zip(plans).zip(views) {
        gpu.write_bytes(&view.buffer, view.offset, bytemuck::cast_slice(&start))?;
        entry.memory.side = Some(Side { view, body: start[3].into() });
    }
    Ok(())
}

/// The first words of an entry's side storage, and its whole length.
fn plan_side(entry: &Entry, class: &Class) -> (Vec<u32>, u64) {
    // Kernels read whole runs, so arrays go on for one more.
    const OVERRUN: u64 = 16;
    let tensor = &entry.tensor;
    let rates = tensor
        .column_rates
        .iter()
        .flat_map(|rates| rates.iter().cycle().take(rates.len() + OVERRUN as usize));
    let rates: Vec<_> = rates.map(|rate| rate.to_bits()).collect();
    let body = (abi::SIDE_RATES + rates.len() as u64).next_multiple_of(4);
    let [rows, columns] = tensor.matrix_sides();
    let mut words = [tensor.row_len(), rows, columns, body, entry.member as u64]
        .map(|word| word as u32)
        .to_vec();
    words.resize(abi::SIDE_RATES as usize, 0);
    words.extend(rates);
    words.resize(body as usize, 0);
    let body_len = if class.form.factored {
        let layout = FactorLayout::of(tensor);
        words.extend([layout.row_factors as u32, layout.column_means as u32]);
        layout.len
    } else if class.form.picks_rows {
        tensor.row_count().div_ceil(32)
    } else if class.rule.program.orthogonalizes {
        tensor.len()
    } else {
        0
    };
    (words, body + body_len.next_multiple_of(4) + OVERRUN)
}
