// Each workgroup fills one column from the Hessian's upper triangle.

const WORKGROUP_SIZE = 64u;

@group(0) @binding(2) var<storage, read_write> factors: array<f32>;
@group(0) @binding(5) var<storage, read> hessian: array<f32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let column = workgroup_index(id, count);
    if column >= shape.columns {
        return;
    }
    var squares = 0.0;
    for (var row = thread; row < shape.columns + PANEL; row += WORKGROUP_SIZE) {
        var entry = f32(row == column);
        if column <= row && row < shape.unknowns {
            entry = hessian[shape.first_word + column * shape.unknowns + row];
            squares += select(2.0, 1.0, row == column) * entry * entry;
        } else if row == shape.columns && column < shape.unknowns {
            entry = -vector[column];
        }
        if row == column {
            entry += controls.damping;
            status.columns[column].diagonal = entry;
        }
        factors[cell(row, column)] = entry;
    }
    let sum = workgroup_sum(thread, vec4f(squares));
    if thread == 0u {
        status.columns[column].squares = sum.x;
    }
}
