// The two-loop recursion. One workgroup; each thread has one pair, from the newest to the oldest.

@group(0) @binding(0) var<storage, read_write> scalars: array<vec4f>;

var<workgroup> alphas: array<f32, MAX_PAIRS>;
var<workgroup> corrections: array<f32, MAX_PAIRS>;

// Until the ring is full, the newest pair is the last one held.
fn pair_of_age(age: u32) -> u32 {
    return (controls.newest_pair + controls.pairs_held - age) % controls.pairs_held;
}

fn gram_row(a: u32, b: u32) -> u32 {
    return GRAM + min(a, b) * MAX_PAIRS + max(a, b);
}

@compute @workgroup_size(MAX_PAIRS)
fn main(@builtin(local_invocation_index) age: u32) {
    let held = controls.pairs_held;
    let pair = pair_of_age(min(age, held - 1u));
    let products = scalars[PRODUCTS + pair];
    if age < held {
        scalars[gram_row(pair, controls.newest_pair)] = vec4f(products.zw, 0.0, 0.0);
    }
    storageBarrier();

    // A pair without positive curvature gets no weight.
    let curvature = scalars[gram_row(pair, pair)].x;
    let rho = select(0.0, 1.0 / curvature, curvature > 0.0);
    var gamma = controls.downhill_scale;
    var s_dot_q = products.x;
    var y_dot_q = products.y;
    for (var other = 0u; other < held; other++) {
        if age == other {
            alphas[age] = rho * s_dot_q;
        }
        workgroupBarrier();
        let gram = scalars[gram_row(pair, pair_of_age(other))];
        s_dot_q -= alphas[other] * gram.x;
        y_dot_q -= alphas[other] * gram.y;

        let from_oldest = pair_of_age(held - 1u - other);
        let own = scalars[gram_row(from_oldest, from_oldest)];
        gamma = select(gamma, own.x / own.y, own.x > 0.0);
    }

    var y_dot_r = gamma * y_dot_q;
    for (var left = held; left > 0u; left--) {
        let other = left - 1u;
        if age == other {
            corrections[age] = alphas[age] - rho * y_dot_r;
        }
        workgroupBarrier();
        y_dot_r += corrections[other] * scalars[gram_row(pair, pair_of_age(other))].x;
    }

    if age < held {
        scalars[WEIGHTS + pair] = vec4f(-corrections[age], gamma * alphas[age], 0.0, 0.0);
    }
    if age == 0u {
        scalars[GRADIENT_WEIGHT] = vec4f(-gamma);
    }
}
