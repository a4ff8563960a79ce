fn probe(p: vec4f, g: vec4f, s: ptr<function, State>, o: Options) -> mat2x4f {
    return mat2x4f(p, g + o.weight_decay * p);
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let descent = lr * (
        trust_ratio(o.norms, o.trust_coefficient, o.eps) * (g + o.weight_decay * p)
    );
    s.momentum_buffer = o.momentum * s.momentum_buffer + descent;
    return p - select(s.momentum_buffer, descent + o.momentum * s.momentum_buffer, NESTEROV);
}
