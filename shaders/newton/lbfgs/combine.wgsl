// The second read of the history: the direction, as a weighted sum.
fn run(at: Place) {
    var direction = scalars[GRADIENT_WEIGHT].x * load(at, GRADIENT);
    for (var pair = 0u; pair < controls.pairs_held; pair++) {
        let weights = scalars[WEIGHTS + pair];
        direction += weights.x * load(at, s_slot(pair)) + weights.y * load(at, y_slot(pair));
    }
    store(at, DIRECTION, direction);
}
