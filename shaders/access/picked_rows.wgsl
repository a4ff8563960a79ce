// Visits the picked rows of a tile, which holds up to 1,024 whole rows. Its team, always a whole
// workgroup, first turns its bits into a sorted list, so that no thread idles and sums keep one order.

var<workgroup> picked_in_word: array<u32, 32>;
var<workgroup> picked: array<u32, 1024>;
var<workgroup> picked_count: u32;
var<private> row_len: u32;

fn runs_in_a_row() -> u32 {
    return (row_len + RUN_LEN - 1u) / RUN_LEN;
}

fn count_runs(thread: u32) -> u32 {
    row_len = side_word(tile.side + SIDE_ROW_LEN);
    let words = (tile.len / row_len + 31u) / 32u;
    var bits = 0u;
    if thread < words {
        bits = side_word(
            tile.side + side_word(tile.side + SIDE_BODY) + tile.first / row_len / 32u + thread,
        );
        picked_in_word[thread] = countOneBits(bits);
    }
    workgroupBarrier();
    if bits != 0u || thread + 1u == words {
        var slot = 0u;
        for (var word = 0u; word < thread; word++) {
            slot += picked_in_word[word];
        }
        for (; bits != 0u; bits &= bits - 1u) {
            picked[slot] = thread * 32u + firstTrailingBit(bits);
            slot++;
        }
        if thread + 1u == words {
            picked_count = slot;
        }
    }
    workgroupBarrier();
    return picked_count * runs_in_a_row();
}

fn run_at(index: u32) -> Run {
    let slot = index / runs_in_a_row();
    let column = (index - slot * runs_in_a_row()) * RUN_LEN;
    return Run(
        picked[slot] * row_len + column,
        select(RUN_LEN, min(RUN_LEN, row_len - column), NARROW),
    );
}
