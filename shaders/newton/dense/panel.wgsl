// The rest of the panel's columns of L, with a thread for each row.

@group(0) @binding(2) var<storage, read_write> factors: array<f32>;

@compute @workgroup_size(PANEL)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if status.failed != 0u {
        return;
    }
    let row = shape.first + PANEL + id.x;
    // This row of L D.
    var scaled: array<f32, PANEL>;
    for (var offset = 0u; offset < PANEL; offset++) {
        let column = shape.first + offset;
        var entry = factors[cell(row, column)];
        for (var earlier = 0u; earlier < offset; earlier++) {
            entry -= scaled[earlier] * factors[cell(column, shape.first + earlier)];
        }
        scaled[offset] = entry;
        factors[cell(row, column)] = entry / factors[cell(column, column)];
    }
}
