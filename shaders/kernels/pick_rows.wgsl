// Turns a mask or a list into one bit for each row. Repeated rows meet in one bit.

const WORKGROUP_SIZE = 64u;

@group(0) @binding(0) var<uniform> pick: RowPick;
@group(0) @binding(1) var<storage, read> entries: array<u32>;
@group(0) @binding(2) var<storage, read> counts: array<u32>;
@group(0) @binding(3) var<storage, read_write> side: array<atomic<u32>>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    var end = pick.entry_count;
    if pick.is_list != 0u {
        end = min(end, counts[pick.count]);
    }
    let threads = count.x * count.y * WORKGROUP_SIZE;
    for (
        var index = workgroup_index(id, count) * WORKGROUP_SIZE + thread;
        index < end;
        index += threads
    ) {
        let entry = entries[pick.entries + index];
        let row = select(select(NONE, index, entry != 0u), entry, pick.is_list != 0u);
        if row < pick.rows {
            atomicOr(&side[pick.bits + row / 32u], 1u << (row % 32u));
        }
    }
}
