fn momentum_at(step: f32, o: Options) -> f32 {
    return (1.0 - o.beta1.rest)
        * (1.0 - 0.5 * exp(max(log(0.96) * step * o.momentum_decay, -80.0)));
}

fn prepare(o: ptr<function, Options>, t: TensorStep) {
    let mu = momentum_at(t.step, *o);
    let next_mu = momentum_at(t.step + 1.0, *o);
    o.mu_product = select(o.mu_product, 1.0, t.step == 1.0) * mu;
    o.grad_factor = (1.0 - mu) / (1.0 - o.mu_product);
    o.first_factor = next_mu / (1.0 - o.mu_product * next_mu);
    o.root_factor = inverseSqrt(bias_correction(o.beta2, t.step));
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let grad = select(g + o.weight_decay * p, g, DECOUPLED_WEIGHT_DECAY);
    s.exp_avg = blend(s.exp_avg, grad, o.beta1);
    s.exp_avg_sq = blend(s.exp_avg_sq, grad * grad, o.beta2);
    let root = sqrt(s.exp_avg_sq);
    let m = within_reach(s.exp_avg, root, adam_reach(o.beta1, o.beta2));
    let direction = (o.first_factor * m + o.grad_factor * grad) / (root * o.root_factor + o.eps);
    return p - lr * select(direction, direction + o.weight_decay * p, DECOUPLED_WEIGHT_DECAY);
}
