// The first read of the history: every inner product that the newest pair and gradient bring.
fn run(at: Place) {
    let gradient = load(at, GRADIENT);
    let newest = load(at, y_slot(controls.newest_pair));
    for (var pair = 0u; pair < controls.pairs_held; pair++) {
        let s = load(at, s_slot(pair));
        let y = load(at, y_slot(pair));
        let terms = vec4f(inner(s, gradient), inner(y, gradient), inner(s, newest), inner(y, newest));
        add_up(at, pair, terms);
        workgroupBarrier();
    }
}
