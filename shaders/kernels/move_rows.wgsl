// Copies rows of one array to their new places, a word for each thread.

const WORKGROUP_SIZE = 64u;
const RESET_STATE = 0x80000000u;

@group(0) @binding(0) var<uniform> job: RowMove;
@group(0) @binding(1) var<storage, read> sources: array<u32>;
@group(0) @binding(2) var<storage, read> old: array<u32>;
@group(0) @binding(3) var<storage, read_write> fresh: array<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let word = workgroup_index(id, count) * WORKGROUP_SIZE + thread;
    if word >= job.fresh_len {
        return;
    }
    let row = (job.fresh_first + word) / job.row_words;
    var source = sources[job.sources + row];
    if job.moves_reset_rows != 0u {
        source &= ~RESET_STATE;
    }
    // A word before this part wraps around, and is out of range too.
    let old_word = (source - row) * job.row_words + job.fresh_first + word - job.old_first;
    if source < job.old_rows && old_word < job.old_len {
        fresh[job.fresh + word] = old[job.old + old_word];
    }
}
