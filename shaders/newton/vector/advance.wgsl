// Moves the caller's values to a point on the line, and measures the line.
fn run(at: Place) {
    let origin = load(at, ORIGIN);
    let direction = load(at, DIRECTION);
    let gradient = load(at, GRADIENT);
    var point = origin;
    // A step of zero restores the origin even if the direction is not finite.
    if controls.step != 0.0 {
        point += controls.step * direction;
    }
    store_view(at, point);
    // Compared directly: a compiler may simplify `point - origin` to the unrounded step.
    let moved = any(point[0] != origin[0]) || any(point[1] != origin[1])
        || any(point[2] != origin[2]) || any(point[3] != origin[3]);
    let slope = inner(gradient, direction);
    add_up(at, 0u, vec4f(slope, inner(direction, direction), inner(origin, origin), f32(moved)));
}
