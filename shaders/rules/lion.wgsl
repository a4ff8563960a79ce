fn probe(p: vec4f, g: vec4f, s: ptr<function, State>, o: Options) -> mat2x4f {
    return mat2x4f(agreement(blend(s.exp_avg, g, o.beta1), g), vec4f());
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    var direction = sign(blend(s.exp_avg, g, o.beta1));
    if CAUTIOUS {
        direction *= caution(direction, g, o.norms);
    }
    s.exp_avg = blend(s.exp_avg, g, o.beta2);
    return p - lr * (direction + o.weight_decay * p);
}
