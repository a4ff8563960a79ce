fn run(at: Place) {
    let residual = -1.0 * load(at, GRADIENT);
    store(at, DIRECTION, Share());
    store(at, RESIDUAL, residual);
    set_conjugate(at, residual, residual);
}
