// The harness's test problem: the sum of 100 (y - x²)² + (1 - x)² over pairs (x, y).
// Each kernel defines `visit`, which handles one pair and returns its part of the loss.

const WORKGROUP_SIZE = 128u;
const PAIRS_A_THREAD = 8u;

struct Part {
    pairs: u32,
    first_partial: u32,
    // The part's place among all the unknowns, and their number.
    first_unknown: u32,
    unknowns: u32,
    // Where the views start in their bindings.
    values: u32,
    output: u32,
    operand: u32,
}

@group(0) @binding(0) var<uniform> part: Part;
@group(0) @binding(1) var<storage, read_write> partials: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> values: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

fn hessian(x: f32, y: f32) -> mat2x2f {
    return mat2x2f(1200.0 * x * x - 400.0 * y + 2.0, -400.0 * x, -400.0 * x, 200.0);
}

fn put(index: u32, two: vec2f) {
    output[part.output + index] = two.x;
    output[part.output + index + 1u] = two.y;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let tile = workgroup_index(id, count);
    let first = tile * WORKGROUP_SIZE * PAIRS_A_THREAD;
    let end = min(part.pairs, first + WORKGROUP_SIZE * PAIRS_A_THREAD);
    var loss = 0.0;
    for (var pair = first + thread; pair < end; pair += WORKGROUP_SIZE) {
        let index = 2u * pair;
        loss += visit(index, values[part.values + index], values[part.values + index + 1u]);
    }
    let sum = workgroup_sum(thread, vec4f(loss));
    if thread == 0u && first < end {
        partials[part.first_partial + tile] = sum;
    }
}
