// Measures the caller's gradient.
fn run(at: Place) {
    let gradient = load_view(at);
    let slope = inner(gradient, load(at, DIRECTION));
    let steep = exceeds(gradient, controls.gradient_tolerance);
    add_up(at, 0u, vec4f(slope, inner(gradient, gradient), steep, 0.0));
}
