fn prepare(o: ptr<function, Options>, t: TensorStep) {
    let original = sqrt(max(1.0, t.rows / t.columns));
    o.adjustment = select(original, 0.2 * sqrt(max(t.rows, t.columns)), MATCH_RMS_ADAMW);
}

fn probe(p: vec4f, g: vec4f, s: ptr<function, State>, o: Options) -> mat2x4f {
    let buffer = blend(s.momentum_buffer, g, o.momentum);
    return mat2x4f(select(buffer, blend(buffer, g, o.momentum), NESTEROV), vec4f());
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    s.momentum_buffer = blend(s.momentum_buffer, g, o.momentum);
    return p - lr * (o.weight_decay * p + o.adjustment * s.orthogonal);
}
