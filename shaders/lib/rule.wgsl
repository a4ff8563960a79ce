// What every rule may use. ROUNDED_STATE is true when state is stored in fewer than 32 bits.

// A decay rate β, as 1 − β and ln β. The host forms both in f64.
struct Decay {
    rest: f32,
    ln: f32,
}

struct TensorStep {
    // The tensor's count of applied steps, this one included.
    step: f32,
    // Its last two dimensions, or 1 where it has none.
    rows: f32,
    columns: f32,
}

struct Norms {
    first: f32,
    second: f32,
    count: f32,
}

// β·average + (1 − β)·value.
fn blend(average: vec4f, value: vec4f, beta: Decay) -> vec4f {
    return (average - beta.rest * average) + beta.rest * value;
}

// 1 − βᵗ. Where βᵗ is near 1, a series avoids the cancellation.
fn bias_correction(beta: Decay, step: f32) -> f32 {
    let x = step * beta.ln;
    if x < -0.25 {
        return 1.0 - exp(max(x, -80.0));
    }
    let tail = 1.0 + x / 4.0 * (1.0 + x / 5.0 * (1.0 + x / 6.0));
    return -x * (1.0 + x / 2.0 * (1.0 + x / 3.0 * tail));
}

// pow, defined for a base of 0.
fn power(base: f32, exponent: f32) -> f32 {
    if base == 0.0 {
        return f32(exponent == 0.0);
    }
    return pow(base, exponent);
}

// √v + ε, or √(v + ε).
fn root_with_eps(v: vec4f, eps: f32, eps_in_sqrt: bool) -> vec4f {
    if eps_in_sqrt {
        return sqrt(v + eps);
    }
    return sqrt(v) + eps;
}

// In exact arithmetic a first moment `m` is at most a fixed multiple of its normalizer. Rounded
// state can break that and take a huge step, so there the bound is enforced.
fn within_reach(m: vec4f, normalizer: vec4f, reach: f32) -> vec4f {
    if !ROUNDED_STATE {
        return m;
    }
    return clamp(m, -reach * normalizer, reach * normalizer);
}

// The largest |m| / √v that Adam's moments can reach, by the Cauchy-Schwarz inequality.
fn adam_reach(beta1: Decay, beta2: Decay) -> f32 {
    let margin = 1.0 - exp(min(2.0 * beta1.ln - beta2.ln, 0.0));
    return beta1.rest * inverseSqrt(max(beta2.rest * margin, 1e-20));
}

// 1 where two values have the same sign, and 0 elsewhere.
fn agreement(a: vec4f, b: vec4f) -> vec4f {
    return max(sign(a) * sign(b), vec4f());
}

// A cautious update's factors, given the norm of `agreement` over the tensor: the elements that
// oppose the gradient are dropped, and the others grow to keep the mean factor at 1.
fn caution(direction: vec4f, g: vec4f, norms: Norms) -> vec4f {
    return agreement(direction, g) / max(norms.first * norms.first / norms.count, 1e-3);
}

// coefficient·‖p‖ / (‖u‖ + ε), given those two norms; 1 where either is zero.
fn trust_ratio(norms: Norms, coefficient: f32, eps: f32) -> f32 {
    if norms.first == 0.0 || norms.second == 0.0 {
        return 1.0;
    }
    return coefficient * norms.first / (norms.second + eps);
}
