fn run(at: Place) {
    add_up(at, 0u, vec4f(inner(load(at, CONJUGATE), product(at, load_view(at)))));
}
