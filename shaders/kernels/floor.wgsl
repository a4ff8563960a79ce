// Moves bytes and does nothing else: the least time that an update could take. Each thread reads and
// writes one vector in each of three buffers, and only reads some more.

struct Streams {
    len: u32,
    // The length of the last, shorter, stream that is only read.
    tail_len: u32,
}

@group(0) @binding(0) var<uniform> streams: Streams;
@group(0) @binding(1) var<storage, read> only_read: array<vec4u>;
@group(0) @binding(2) var<storage, read_write> first: array<vec4u>;
@group(0) @binding(3) var<storage, read_write> second: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> third: array<vec4u>;

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let at = workgroup_index(id, count) * 256u + thread;
    if at >= streams.len {
        return;
    }
    let values = array(first[at], second[at], third[at]);
    var extra = whole_streams(at);
    if HAS_TAIL && at < streams.tail_len {
        extra ^= only_read[WHOLE_STREAMS * streams.len + at];
    }
    first[at] = values[0] + extra;
    second[at] = values[1] + extra;
    third[at] = values[2] + extra;
}
