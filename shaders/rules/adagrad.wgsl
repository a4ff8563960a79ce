fn start(p: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) {
    s.sum = vec4f(o.initial_accumulator_value);
}

fn prepare(o: ptr<function, Options>, t: TensorStep) {
    o.lr /= 1.0 + (t.step - 1.0) * o.lr_decay;
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let grad = g + o.weight_decay * p;
    s.sum = min(s.sum + grad * grad, vec4f(1e38));
    return p - lr * (grad / root_with_eps(s.sum, o.eps, EPS_IN_SQRT));
}
