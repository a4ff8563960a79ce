// The entries away from the diagonal's blocks stay zero.
fn visit(index: u32, x: f32, y: f32) -> f32 {
    let corner = (part.first_unknown + index) * (part.unknowns + 1u);
    put(corner, hessian(x, y)[0]);
    put(corner + part.unknowns, hessian(x, y)[1]);
    return 0.0;
}
