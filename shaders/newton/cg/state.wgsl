// Conjugate gradients on H d = -g, with every scalar on the GPU. They end by setting the conjugate
// vector p to zero, after which further rounds change nothing.
// In these kernels, `segment.argument` is nonzero if products come from differences of gradients.

const RESIDUAL = METHOD_SLOTS;
const CONJUGATE = METHOD_SLOTS + 1u;

// Rows of `scalars`. As of the last turn: p·p, r·r, and the sum of |p| (1 + |x|).
const TURN = METHOD_ROWS;
// p·Hp.
const CURVATURE = METHOD_ROWS + 1u;
// r·r after the step along p.
const REMAINDER = METHOD_ROWS + 2u;

// The square root of f32's epsilon balances rounding against the change in curvature.
const RELATIVE_NUDGE = 3.4526698e-4;

fn by_differences() -> bool {
    return segment.argument != 0u;
}

// The multiple of p that moves the coordinates that p touches by a fixed share of their size.
fn nudge() -> f32 {
    let turn = scalars[TURN];
    return select(1.0, RELATIVE_NUDGE * turn.z / turn.x, turn.x > 0.0);
}

// Hp, from what the caller computed.
fn product(at: Place, answer: Share) -> Share {
    if by_differences() {
        return (1.0 / nudge()) * (answer - load(at, GRADIENT));
    }
    return answer;
}

// How far to go along p. Negative curvature counts by its size, which keeps the step downhill.
fn stride() -> f32 {
    let curvature = scalars[CURVATURE].x;
    if !is_finite(curvature) || curvature == 0.0 {
        return 0.0;
    }
    return scalars[TURN].y / abs(curvature);
}

fn set_conjugate(at: Place, residual: Share, conjugate: Share) {
    var reach = 0.0;
    if by_differences() {
        let ones = Share(vec4f(1.0), vec4f(1.0), vec4f(1.0), vec4f(1.0));
        reach = inner(magnitudes(conjugate), ones + magnitudes(load(at, ORIGIN)));
    }
    store(at, CONJUGATE, conjugate);
    add_up(at, 0u, vec4f(inner(conjugate, conjugate), inner(residual, residual), reach, 0.0));
}
