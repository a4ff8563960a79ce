fn prepare(o: ptr<function, Options>, t: TensorStep) {
    o.first_factor = 1.0 / bias_correction(o.beta1, t.step);
    o.root_factor = inverseSqrt(bias_correction(o.beta2, t.step));
}

fn unscaled_update(p: vec4f, g: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    s.exp_avg = blend(s.exp_avg, g, o.beta1);
    s.exp_avg_sq = blend(s.exp_avg_sq, g * g, o.beta2);
    let root = sqrt(s.exp_avg_sq);
    let m = within_reach(s.exp_avg, root, adam_reach(o.beta1, o.beta2));
    return m / (root * o.root_factor + o.eps) * o.first_factor + o.weight_decay * p;
}

fn probe(p: vec4f, g: vec4f, s: ptr<function, State>, o: Options) -> mat2x4f {
    return mat2x4f(p, unscaled_update(p, g, s, o));
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    return p - lr * trust_ratio(o.norms, 1.0, 0.0) * unscaled_update(p, g, s, o);
}
