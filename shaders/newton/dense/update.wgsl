// Subtracts the panel's L D Lᵀ from what lies to its right. A workgroup takes a square as wide as a
// panel, and a thread 4 rows of 4 columns.

@group(0) @binding(2) var<storage, read_write> factors: array<vec4f>;

@compute @workgroup_size(PANEL / 4u, PANEL / 4u)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_id) thread: vec3u,
) {
    let start = shape.first + PANEL;
    let squares_down = (shape.columns - shape.first) / PANEL;
    let square = workgroup_index(id, count);
    let row = start + square % squares_down * PANEL + 4u * thread.x;
    let column = start + square / squares_down * PANEL + 4u * thread.y;
    if column > row || column >= shape.columns || status.failed != 0u {
        return;
    }
    var sum = mat4x4f();
    for (var inner = shape.first; inner < start; inner++) {
        let pivot = factors[cell(inner, inner) / 4u][inner % 4u];
        let down = factors[cell(row, inner) / 4u];
        let across = pivot * factors[cell(column, inner) / 4u];
        sum += mat4x4f(down * across.x, down * across.y, down * across.z, down * across.w);
    }
    factors[cell(row, column) / 4u] -= sum[0];
    factors[cell(row, column + 1u) / 4u] -= sum[1];
    factors[cell(row, column + 2u) / 4u] -= sum[2];
    factors[cell(row, column + 3u) / 4u] -= sum[3];
}
