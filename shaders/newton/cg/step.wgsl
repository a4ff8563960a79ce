fn run(at: Place) {
    let alpha = stride();
    var residual = Share();
    // Without a stride the product may not be finite, and is left alone.
    if alpha > 0.0 {
        residual = load(at, RESIDUAL) - alpha * product(at, load_view(at));
        store(at, DIRECTION, load(at, DIRECTION) + alpha * load(at, CONJUGATE));
        store(at, RESIDUAL, residual);
    }
    add_up(at, 0u, vec4f(inner(residual, residual)));
}
