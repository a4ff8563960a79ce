// Functions of two unknowns, each with something that trips a careless method.

@group(0) @binding(0) var<storage, read> at: vec2f;
@group(0) @binding(1) var<storage, read_write> gradient: vec2f;
@group(0) @binding(2) var<storage, read_write> loss: u32;
@group(0) @binding(3) var<storage, read_write> hessian: vec4f;

fn put(height: f32, slopes: vec2f, curvatures: vec2f) {
    loss = bitcast<u32>(height);
    gradient = slopes;
    hessian = vec4f(curvatures.x, 0.0, 0.0, curvatures.y);
}

@compute @workgroup_size(1)
fn saddle() {
    let x = at.x;
    let y = at.y;
    put(x * x + y * y * y * y - y * y, vec2f(2.0 * x, 4.0 * y * y * y - 2.0 * y), vec2f(2.0, 12.0 * y * y - 2.0));
}

// 100 x - ln x, with its minimum at 0.01. A whole first step from 0.5 leaves its domain.
@compute @workgroup_size(1)
fn barrier() {
    put(dot(100.0 * at - log(at), vec2f(1.0)), 100.0 - 1.0 / at, 1.0 / (at * at));
    if any(at <= vec2f()) {
        loss = 0x7fc00000u;
    }
}

// A bowl around (3, 3) whose gradient has the wrong sign once x is past 1.
@compute @workgroup_size(1)
fn wrong_gradient() {
    let off = at - 3.0;
    put(dot(off * off, off * off), select(4.0, -4.0, at.x > 1.0) * off * off * off, 12.0 * off * off);
}

// A bowl so high up that the f32 loss is flat within 0.1 of the minimum.
@compute @workgroup_size(1)
fn plateau() {
    put(1e6 + dot(exp(at) - 2.0 * at, vec2f(1.0, 3.0)), vec2f(1.0, 3.0) * (exp(at) - 2.0), vec2f(1.0, 3.0) * exp(at));
}

// Huber's loss, whose Hessian is zero far from the minimum.
@compute @workgroup_size(1)
fn huber() {
    let inner = clamp(at, vec2f(-1.0), vec2f(1.0));
    put(dot(inner, at - inner / 2.0), inner, vec2f(inner == at));
}

// A bowl so far out that a step of length 1 changes no f32.
@compute @workgroup_size(1)
fn far_off() {
    let off = at - 1e10;
    put(dot(off, off), 2.0 * off, vec2f(2.0));
}

// The same bowl, with the wrong sign on its gradient.
@compute @workgroup_size(1)
fn far_off_and_wrong() {
    let off = at - 1e10;
    put(dot(off, off), -2.0 * off, vec2f(2.0));
}

// The same bowl, with a loss that is NaN except where x is 2³³.
@compute @workgroup_size(1)
fn far_off_and_nan() {
    let off = at - 1e10;
    put(dot(off, off), 2.0 * off, vec2f(2.0));
    if at.x != 0x1p33f {
        loss = 0x7fc00000u;
    }
}
