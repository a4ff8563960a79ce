// Back substitution for one panel, from the last to the first. Every workgroup solves the panel's
// own triangle, which saves a dispatch. The panel's workgroup then stores the result, and each
// other takes it off the right-hand side of an earlier panel.

@group(0) @binding(2) var<storage, read_write> factors: array<f32>;

var<workgroup> solved: array<f32, PANEL>;

@compute @workgroup_size(PANEL)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let own = shape.first + thread;
    var value = factors[cell(shape.columns, own)];
    var taken = 0.0;
    for (var left = PANEL; left > 0u; left--) {
        let offset = left - 1u;
        if thread == offset {
            solved[offset] = value;
        }
        workgroupBarrier();
        if thread < offset {
            value -= solved[offset] * factors[cell(shape.first + offset, own)];
        }
        taken += solved[offset] * factors[cell(shape.first + offset, id.x)];
    }
    if id.x < shape.first {
        factors[cell(shape.columns, id.x)] -= taken;
    } else {
        vector[own] = value;
    }
}
