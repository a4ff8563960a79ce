use super::segments::{Need, place, plane_len};
use super::*;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

const DEFAULT: Limits = Limits {
    binding: 128 << 20,
    buffer: 256 << 20,
    alignment: 256,
    workgroups: 65535,
    storage_buffers: 8,
};

/// A tensor's length, and the buffer and offset of its parameters, gradient and output.
type Placement = (u64, [(u32, u64); 3]);

fn pieces_of(tensors: &[Placement], tile_len: u64, limits: &Limits) -> Vec<Piece<(), u32>> {
    let most_tiles = (limits.piece() / 4 / tile_len).min(limits.table_len(64));
    let of_tensor = |&(len, places): &Placement| {
        let tiling = Tiling::dense(len, tile_len, 4);
        tiling.stretches(0..len, most_tiles, 4).map(move |stretch| {
            let span = |&(buffer, offset)| Span {
                buffer,
                start: offset + 4 * stretch.start,
                end: offset + 4 * stretch.end,
            };
            let spans = ByRole::from_fn(|role| places.get(role as usize).map(span));
            Piece { key: (), spans, tiles: tiling.tiles(stretch).count() as u64 }
        })
    };
    tensors.iter().flat_map(of_tensor).collect()
}

/// Runs `check` on seeded inputs, and shrinks one that fails.
fn for_all<S: Strategy>(cases: u32, inputs: S, check: impl Fn(S::Value)) {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases,
        max_shrink_iters: 50,
        failure_persistence: None,
        ..Default::default()
    };
    TestRunner::new(config)
        .run(&inputs, |input| {
            check(input);
            Ok(())
        })
        .unwrap();
}

/// Checks every promise of a plan, and returns its windows.
fn checked_plan(tensors: &[Placement], tile_len: u64, limits: &Limits) -> Vec<Window<(), u32>> {
    let pieces = pieces_of(tensors, tile_len, limits);
    let windows = pack(&pieces, limits.table_len(64), limits);
    let mut served: Vec<_> = windows.iter().flat_map(|window| window.pieces.clone()).collect();
    served.sort_unstable();
    assert_eq!(served, (0..pieces.len()).collect::<Vec<_>>());
    for window in &windows {
        let [x, y] = grid(window.tiles, limits.workgroups).unwrap();
        assert!(x.max(y) <= limits.workgroups && u64::from(x) * u64::from(y) >= window.tiles);
        for (role, binding) in window.bindings.iter() {
            assert!(
                binding.start.is_multiple_of(limits.alignment) && binding.size() <= limits.binding
            );
            assert!(
                window
                    .bindings
                    .iter()
                    .all(|(other, span)| other == role || !span.overlaps(binding))
            );
        }
        for (role, span) in window.pieces.iter().flat_map(|&piece| pieces[piece].spans.iter()) {
            let binding = window.binding(role).unwrap();
            assert!(binding.buffer == span.buffer && span.end <= binding.end);
            assert_eq!(binding.start + 4 * u64::from(window.word_of(role, span)), span.start);
        }
    }
    for bundle in bundle(windows.clone(), limits.table_len(64), limits) {
        let bindings: Vec<_> =
            bundle.iter().flat_map(|window| window.bindings.iter()).map(|(_, span)| span).collect();
        assert!(bundle.len() == 1 || bindings.len() + 3 <= limits.storage_buffers as usize);
        assert!(
            bindings
                .iter()
                .enumerate()
                .all(|(index, span)| bindings[..index].iter().all(|other| !span.overlaps(*other)))
        );
        assert!(bundle.iter().map(|window| window.tiles).sum::<u64>() <= limits.table_len(64));
    }
    windows
}

#[test]
fn windows_are_legal() {
    let inputs = prop::collection::vec(
        (0..900u64, [(0..2u32, 0..200u64), (0..2u32, 0..200u64), (0..2u32, 0..200u64)]),
        1..8,
    );
    for_all(2000, inputs, |views| {
        let mut ends = [0; 2];
        let mut next = |len: u64, (buffer, gap): (u32, u64)| {
            ends[buffer as usize] += 4 * (gap + len);
            (buffer, ends[buffer as usize] - 4 * len)
        };
        let tensors: Vec<_> = views
            .into_iter()
            .map(|(len, places)| (len, places.map(|place| next(len, place))))
            .collect();
        checked_plan(
            &tensors,
            64,
            &Limits {
                binding: 4096,
                buffer: 1 << 20,
                alignment: 256,
                workgroups: 3,
                storage_buffers: 16,
            },
        );
    });
}

#[test]
fn tiles_cover_a_tensor_once_wherever_it_is_cut() {
    let inputs = (0..5000u64, 1..5u64, 0..12u64, prop::sample::select(vec![4, 8, 16]));
    for_all(2000, inputs, |(len, most_tiles, cut_tiles, run_len)| {
        let tiling = Tiling::dense(len, 512, run_len);
        let middle = (cut_tiles * 512).min(len);
        let stretches = [0..middle, middle..len]
            .into_iter()
            .flat_map(|range| tiling.stretches(range, most_tiles, run_len));
        let (mut end, mut count) = (0, 0);
        for tile in stretches.flat_map(|stretch| tiling.tiles(stretch)) {
            assert_eq!((tile.start, tiling.index_of(tile.start)), (end, count));
            assert!(tile.start.is_multiple_of(run_len) && tile.end - tile.start <= 512);
            (end, count) = (tile.end, count + 1);
        }
        assert_eq!((end, count), (len, tiling.count()));
    });
}

#[test]
fn segments_fill_buffers_without_overlap() {
    let inputs = (prop::collection::vec(0..3000u64, 1..8), 1..14u64);
    for_all(2000, inputs, |(lens, bytes)| {
        let needs: Vec<_> = lens
            .iter()
            .map(|&len| Need {
                tiling: Tiling::dense(len, 64, 4),
                bytes_per_element: bytes,
                scale_bytes_per_block: 4,
            })
            .collect();
        let (placed, sizes) = place(&needs, 4096, u64::MAX);
        let mut used = vec![0; sizes.len()];
        for (segments, len) in placed.iter().zip(lens) {
            let mut end = 0;
            for segment in segments {
                assert_eq!((segment.elements.start, segment.offset), (end, used[segment.buffer]));
                assert!(end.is_multiple_of(64) && segment.offset.is_multiple_of(16));
                used[segment.buffer] += plane_len(&segment.elements) * bytes;
                end = segment.elements.end;
            }
            assert_eq!(end, len);
        }
        assert!(sizes.iter().zip(used).all(|(size, used)| size.planes == used && used <= 4096));
    });
}

#[test]
fn a_tensor_past_2_to_the_32_elements_is_planned() {
    let len = (1 << 33) + 4099;
    let windows = checked_plan(&[(len, [(0, 4), (0, 4 + 4 * len), (1, 0)])], 4096, &DEFAULT);
    assert_eq!(windows.iter().map(|window| window.tiles).sum::<u64>(), (1 << 21) + 2);
    // 32 GiB need 256 bindings.
    assert!((256..400).contains(&windows.len()), "{}", windows.len());

    let (placed, sizes) = place(
        &[Need {
            tiling: Tiling::dense(len, 4096, 4),
            bytes_per_element: 8,
            scale_bytes_per_block: 0,
        }],
        DEFAULT.own_buffer(),
        u64::MAX,
    );
    assert_eq!(placed[0].last().unwrap().elements.end, len);
    assert_eq!(sizes.iter().map(|size| size.planes).sum::<u64>(), 8 * len.next_multiple_of(16));
}

#[test]
fn one_window_holds_more_than_65535_workgroups() {
    let limits = Limits { binding: 1 << 31, buffer: 1 << 32, ..DEFAULT };
    let windows = checked_plan(&[(100_000 * 4096, [(0, 0), (1, 0), (2, 0)])], 4096, &limits);
    assert_eq!(windows.iter().map(|window| window.tiles).collect::<Vec<_>>(), [100_000]);
    assert_eq!(grid(100_000, 65535).unwrap(), [50_000, 2]);
}

#[test]
fn interleaved_values_and_gradients_share_one_binding() {
    let tensors: Vec<_> = (0..1000)
        .map(|index| (1000, [0, 1, 2].map(|role| (0, 4000 * (3 * index + role)))))
        .collect();
    let windows = checked_plan(&tensors, 4096, &DEFAULT);
    assert_eq!((windows.len(), windows[0].bindings.iter().count()), (1, 1));
}
