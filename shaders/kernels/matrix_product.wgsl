// The three products of a Newton-Schulz iteration on a batch of tall matrices T:
//   GRAM        G = Tᵀ·T
//   POLYNOMIAL  P = a·I + b·G + c·Gᵀ·G
//   otherwise   T·P
// A workgroup makes a 64×64 tile, and each of its 64 threads 8×8 of it. The first two products are
// symmetric, so only tiles on or above the diagonal are worked out, and each is also mirrored.

const SYMMETRIC = GRAM || POLYNOMIAL;
// Quads across a tile, and how far along the sum one round goes.
const TILE_QUADS = 16u;
const DEPTH = 16u;

var<workgroup> left_slab: array<vec4f, DEPTH * TILE_QUADS>;
var<workgroup> right_slab: array<vec4f, DEPTH * TILE_QUADS>;

// A thread's four 4×4 blocks lie half a tile apart, so that a warp reads neighbouring quads.
// Each matrix's vectors are rows of the result.
var<private> sums: array<mat4x4f, 4>;

fn outer(column: vec4f, row: vec4f) -> mat4x4f {
    return mat4x4f(column.x * row, column.y * row, column.z * row, column.w * row);
}

fn add_term(at: vec2u) {
    let top = left_slab[at.y];
    let bottom = left_slab[at.y + 8u];
    let near = right_slab[at.x];
    let far = right_slab[at.x + 8u];
    sums[0] += outer(top, near);
    sums[1] += outer(top, far);
    sums[2] += outer(bottom, near);
    sums[3] += outer(bottom, far);
}

fn add_four_terms(at: vec2u) {
    add_term(at);
    add_term(at + TILE_QUADS);
    add_term(at + 2u * TILE_QUADS);
    add_term(at + 3u * TILE_QUADS);
}

fn left_block(at: u32, stride: u32) -> mat4x4f {
    return mat4x4f(left[at], left[at + stride], left[at + 2u * stride], left[at + 3u * stride]);
}

fn write_block(at: u32, stride: u32, block: mat4x4f) {
    product[at] = block[0];
    product[at + stride] = block[1];
    product[at + 2u * stride] = block[2];
    product[at + 3u * stride] = block[3];
}

// Each thread brings one 4×4 block of each operand. Places are (column, row), in blocks.
fn fill_slabs(thread: u32, corner: vec2u, depth: u32, left_start: u32, right_start: u32) {
    let stride = batch.short / 4u;
    let quad = thread % TILE_QUADS;
    let row = thread / TILE_QUADS * 4u;
    var from_left = mat4x4f();
    if SYMMETRIC {
        from_left = left_block(left_start + (depth + row) * stride + corner.y + quad, stride);
    } else {
        let first = left_start + (corner.y + quad) * 4u * stride + (depth + row) / 4u;
        from_left = transpose(left_block(first, stride));
    }
    let at = right_start + (depth + row) * stride + corner.x + quad;
    let slot = row * TILE_QUADS + quad;
    left_slab[slot] = from_left[0];
    left_slab[slot + TILE_QUADS] = from_left[1];
    left_slab[slot + 2u * TILE_QUADS] = from_left[2];
    left_slab[slot + 3u * TILE_QUADS] = from_left[3];
    right_slab[slot] = right[at];
    right_slab[slot + TILE_QUADS] = right[at + stride];
    right_slab[slot + 2u * TILE_QUADS] = right[at + 2u * stride];
    right_slab[slot + 3u * TILE_QUADS] = right[at + 3u * stride];
}

fn finish_block(start: u32, at: vec2u, sum: mat4x4f) {
    let stride = batch.short / 4u;
    let first = start + at.y * 4u * stride + at.x;
    var block = sum;
    if POLYNOMIAL {
        let o = unpack_record(records[batch.member]).options;
        let a = vec2(select(0.0, o.ns_a, at.x == at.y), 0.0);
        let diagonal = mat4x4f(a.xyyy, a.yxyy, a.yyxy, a.yyyx);
        block = diagonal + o.ns_b * left_block(first, stride) + o.ns_c * sum;
    }
    write_block(first, stride, block);
    if SYMMETRIC && at.x / TILE_QUADS != at.y / TILE_QUADS {
        write_block(start + at.x * 4u * stride + at.y, stride, transpose(block));
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let across = batch.short / 64u;
    let tiles = across * select(batch.long / 64u, across, SYMMETRIC);
    let index = workgroup_index(id, count);
    let matrix = index / tiles;
    let corner = vec2(index % across, index % tiles / across) * TILE_QUADS;
    if control.applies == 0u || matrix >= batch.matrices || (SYMMETRIC && corner.x < corner.y) {
        return;
    }
    let tall = matrix * batch.long * (batch.short / 4u);
    let square = matrix * batch.short * (batch.short / 4u);
    let own = vec2(thread % 8u, thread / 8u);
    for (var depth = 0u; depth < select(batch.short, batch.long, GRAM); depth += DEPTH) {
        fill_slabs(
            thread,
            corner,
            depth,
            select(tall, square, POLYNOMIAL),
            select(square, tall, GRAM),
        );
        workgroupBarrier();
        add_four_terms(own);
        add_four_terms(own + 4u * TILE_QUADS);
        add_four_terms(own + 8u * TILE_QUADS);
        add_four_terms(own + 12u * TILE_QUADS);
        workgroupBarrier();
    }
    let start = select(tall, square, SYMMETRIC);
    finish_block(start, corner + own, sums[0]);
    finish_block(start, corner + own + vec2(8u, 0u), sums[1]);
    finish_block(start, corner + own + vec2(0u, 8u), sums[2]);
    finish_block(start, corner + own + vec2(8u, 8u), sums[3]);
}
