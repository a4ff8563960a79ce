// Each step uses the rate and the share that the step before it worked out.
fn prepare(o: ptr<function, Options>, t: TensorStep) {
    let lr = o.lr;
    o.lr = select(o.eta, lr, t.step == 1.0);
    o.share = select(o.mu, 1.0, t.step == 1.0);
    o.eta = lr * pow(1.0 + o.lambd * lr * t.step, -o.alpha);
    o.mu = 1.0 / max(1.0, t.step - o.t0);
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let next = p - lr * (g + (o.weight_decay + o.lambd) * p);
    s.ax = select(s.ax + o.share * (next - s.ax), next, o.share == 1.0);
    return next;
}
