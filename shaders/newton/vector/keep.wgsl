// Copies the caller's view to the slot `segment.argument`: ORIGIN or GRADIENT. For L-BFGS, the
// change becomes the s or the y of the newest pair.
fn run(at: Place) {
    let latest = load_view(at);
    if controls.pairs_held > 0u {
        let change = latest - load(at, segment.argument);
        store(at, METHOD_SLOTS + 2u * controls.newest_pair + segment.argument, change);
    }
    store(at, segment.argument, latest);
}
