// The frame of every kernel over vectors. A workgroup takes one tile of one segment, and calls the
// kernel's `run`. A thread's 16 elements are the columns of a matrix, so that no loop is needed.

const WORKGROUP_SIZE = 128u;
const TILE_VECTORS = 4u * WORKGROUP_SIZE;
alias Share = mat4x4f;

struct Segment {
    len: u32,
    tiles: u32,
    // Among the tiles of all segments.
    first_tile: u32,
    all_tiles: u32,
    // Where the caller's view starts in its binding.
    first_word: u32,
    // Each kernel says what this means to it.
    argument: u32,
}

struct Place {
    tile: u32,
    thread: u32,
}

@group(0) @binding(0) var<uniform> segment: Segment;
@group(0) @binding(2) var<storage, read_write> scalars: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> partials: array<vec4f>;
// The segment's part of each slot, padded with zeros to whole tiles.
@group(0) @binding(4) var<storage, read_write> slots: array<vec4f>;

// The four 16-byte vectors of a thread's share. Eight neighbouring threads load one whole 128-byte
// line, as a GPU wants. Their four lines are adjacent, or a CPU's prefetcher would lose track.
fn indices(at: Place) -> vec4u {
    let first = at.tile * TILE_VECTORS + at.thread / 8u * 32u + at.thread % 8u;
    return first + vec4u(0u, 8u, 16u, 24u);
}

fn load(at: Place, slot: u32) -> Share {
    let index = slot * segment.tiles * TILE_VECTORS + indices(at);
    return Share(slots[index.x], slots[index.y], slots[index.z], slots[index.w]);
}

fn store(at: Place, slot: u32, share: Share) {
    let index = slot * segment.tiles * TILE_VECTORS + indices(at);
    slots[index.x] = share[0];
    slots[index.y] = share[1];
    slots[index.z] = share[2];
    slots[index.w] = share[3];
}

fn inner(a: Share, b: Share) -> f32 {
    return (dot(a[0], b[0]) + dot(a[1], b[1])) + (dot(a[2], b[2]) + dot(a[3], b[3]));
}

fn magnitudes(a: Share) -> Share {
    return Share(abs(a[0]), abs(a[1]), abs(a[2]), abs(a[3]));
}

// 1 if any element's magnitude is over `bound`, else 0.
fn exceeds(a: Share, bound: f32) -> f32 {
    let size = magnitudes(a);
    return f32(any(max(max(size[0], size[1]), max(size[2], size[3])) > vec4f(bound)));
}

// Adds `terms` over the tile. total.wgsl then adds up each row of tiles.
fn add_up(at: Place, row: u32, terms: vec4f) {
    let sum = workgroup_sum(at.thread, terms);
    if at.thread == 0u {
        partials[row * segment.all_tiles + segment.first_tile + at.tile] = sum;
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let tile = workgroup_index(id, count);
    if tile < segment.tiles {
        run(Place(tile, thread));
    }
}
