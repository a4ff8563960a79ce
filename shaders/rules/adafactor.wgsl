fn prepare(o: ptr<function, Options>, t: TensorStep) {
    o.factor_weight = select(pow(t.step, o.beta2_decay), 1.0, t.step == 1.0);
    o.most_rate = inverseSqrt(t.step);
}

fn unscaled_update(g: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    if !FACTORED {
        s.variance = mix(s.variance, g * g, o.factor_weight);
    }
    return g / max(sqrt(s.variance), vec4f(o.eps1));
}

fn probe(p: vec4f, g: vec4f, s: ptr<function, State>, o: Options) -> mat2x4f {
    return mat2x4f(p, unscaled_update(g, s, o));
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let rms = vec2f(o.norms.first, o.norms.second) * inverseSqrt(o.norms.count);
    let size = max(o.eps2, rms.x) / max(1.0, rms.y / o.d);
    return p - (
        lr * o.weight_decay * p + min(lr, vec4f(o.most_rate)) * size * unscaled_update(g, s, o)
    );
}
