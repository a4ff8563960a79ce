// Each workgroup adds up one row of partial sums.

const WORKGROUP_SIZE = 256u;

struct Rows {
    len: u32,
    first_total: u32,
}

@group(0) @binding(0) var<uniform> rows: Rows;
@group(0) @binding(1) var<storage, read> partials: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> totals: array<vec4f>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    var terms = vec4f();
    for (var index = thread; index < rows.len; index += WORKGROUP_SIZE) {
        terms += partials[id.x * rows.len + index];
    }
    let sum = workgroup_sum(thread, terms);
    if thread == 0u {
        totals[rows.first_total + id.x] = sum;
    }
}
