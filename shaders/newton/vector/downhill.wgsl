// The direction of steepest descent, of length 1.
fn run(at: Place) {
    store(at, DIRECTION, -controls.downhill_scale * load(at, GRADIENT));
}
