// For the benchmark: moves `segment.argument` vectors, all read but one, and does nothing else.
fn run(at: Place) {
    var sum = Share();
    for (var slot = 1u; slot < segment.argument; slot++) {
        sum += load(at, slot);
    }
    store(at, 0u, sum);
}
