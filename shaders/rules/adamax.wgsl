fn prepare(o: ptr<function, Options>, t: TensorStep) {
    o.first_factor = 1.0 / bias_correction(o.beta1, t.step);
    o.reach = o.beta1.rest / max(1.0 - exp(min(o.beta1.ln - o.beta2.ln, 0.0)), 1e-10);
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let grad = g + o.weight_decay * p;
    s.exp_avg = blend(s.exp_avg, grad, o.beta1);
    s.exp_inf = max(s.exp_inf - o.beta2.rest * s.exp_inf, abs(grad) + o.eps);
    return p - lr * o.first_factor * (within_reach(s.exp_avg, s.exp_inf, o.reach) / s.exp_inf);
}
