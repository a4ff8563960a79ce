// The next conjugate vector, or zero after negative curvature or a small enough residual.
fn run(at: Place) {
    let remainder = scalars[REMAINDER].x;
    var residual = Share();
    var conjugate = Share();
    if is_finite(remainder) && remainder > controls.residual_goal && scalars[CURVATURE].x > 0.0 {
        residual = load(at, RESIDUAL);
        conjugate = residual + (remainder / scalars[TURN].y) * load(at, CONJUGATE);
    }
    set_conjugate(at, residual, conjugate);
}
