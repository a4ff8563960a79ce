fn start(p: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) {
    s.z = p;
}

fn prepare(o: ptr<function, Options>, t: TensorStep) {
    o.lr *= min(1.0, t.step / max(o.warmup_steps, 1.0));
    o.lr_max = max(o.lr_max, o.lr);
    let weight = power(t.step, o.r) * power(o.lr_max, o.weight_lr_power);
    o.weight_sum += weight;
    if o.weight_sum > 0.0 {
        o.share = weight / o.weight_sum;
    }
    o.root_factor = inverseSqrt(bias_correction(o.beta2, t.step));
}

// `x` is not stored: it follows from `p` and `z`.
fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    s.exp_avg_sq = blend(s.exp_avg_sq, g * g, o.beta2);
    let descent = lr * (g / (sqrt(s.exp_avg_sq) * o.root_factor + o.eps) + o.weight_decay * p);
    let followed = o.beta1.rest + o.share * (1.0 - o.beta1.rest);
    let next = p + (o.share * (s.z - p) - followed * descent);
    s.z -= descent;
    return next;
}

fn evaluation_weights(p: vec4f, s: State, o: Options) -> vec4f {
    return p - o.beta1.rest / (1.0 - o.beta1.rest) * (s.z - p);
}

fn training_weights(x: vec4f, s: State, o: Options) -> vec4f {
    return x + o.beta1.rest * (s.z - x);
}
