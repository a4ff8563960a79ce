@group(0) @binding(4) var<storage, read_write> operand: array<f32>;

fn visit(index: u32, x: f32, y: f32) -> f32 {
    let v = vec2f(operand[part.operand + index], operand[part.operand + index + 1u]);
    put(index, hessian(x, y) * v);
    return 0.0;
}
