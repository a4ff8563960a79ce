fn prepare(o: ptr<function, Options>, t: TensorStep) {
    o.first_factor = 1.0 / bias_correction(o.beta1, t.step);
    o.root_factor = inverseSqrt(bias_correction(o.beta2, t.step));
}

// Updates the moments, and returns the gradient that they saw.
fn update_moments(p: vec4f, g: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let grad = select(g + o.weight_decay * p, g, DECOUPLED_WEIGHT_DECAY);
    s.exp_avg = blend(s.exp_avg, grad, o.beta1);
    s.exp_avg_sq = blend(s.exp_avg_sq, grad * grad, o.beta2);
    return grad;
}

fn probe(p: vec4f, g: vec4f, s: ptr<function, State>, o: Options) -> mat2x4f {
    let grad = update_moments(p, g, s, o);
    return mat2x4f(agreement(s.exp_avg, grad), vec4f());
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let grad = update_moments(p, g, s, o);
    var v = s.exp_avg_sq;
    if AMSGRAD {
        v = max(v, s.max_exp_avg_sq);
        s.max_exp_avg_sq = v;
    }
    let root = sqrt(v);
    let corrected = root * o.root_factor;
    let divisor = select(corrected + o.eps, sqrt(corrected * corrected + o.eps), EPS_IN_SQRT);
    var direction = within_reach(s.exp_avg, root, adam_reach(o.beta1, o.beta2)) / divisor
        * o.first_factor;
    if CAUTIOUS {
        direction *= caution(s.exp_avg, grad, o.norms);
    }
    if DECOUPLED_WEIGHT_DECAY {
        direction += o.weight_decay * p;
    }
    return p - lr * direction;
}
