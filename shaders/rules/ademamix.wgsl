fn prepare(o: ptr<function, Options>, t: TensorStep) {
    o.first_factor = 1.0 / bias_correction(o.beta1, t.step);
    o.root_factor = inverseSqrt(bias_correction(o.beta2, t.step));
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    s.exp_avg = blend(s.exp_avg, g, o.beta1);
    s.exp_avg_sq = blend(s.exp_avg_sq, g * g, o.beta2);
    s.exp_avg_slow = blend(s.exp_avg_slow, g, o.beta3);
    let mixed = o.first_factor * s.exp_avg + o.alpha * s.exp_avg_slow;
    return p - lr * (mixed / (sqrt(s.exp_avg_sq) * o.root_factor + o.eps) + o.weight_decay * p);
}
