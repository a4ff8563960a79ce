// 1 − x / (eˣ − 1). With it, ρ is a sum of two positive terms; the paper's difference loses three
// digits in the first steps.
fn rho_share(x: f32) -> f32 {
    if x > 1.0 {
        let decay = exp(max(-x, -80.0));
        return 1.0 - x * decay / (1.0 - decay);
    }
    let y = x * x;
    return x / 2.0 - y / 12.0 * (1.0 - y / 60.0 * (1.0 - y / 42.0 * (1.0 - y / 40.0)));
}

fn prepare(o: ptr<function, Options>, t: TensorStep) {
    o.first_factor = 1.0 / bias_correction(o.beta1, t.step);
    let rho = o.rho_offset - 2.0 * rho_share(-t.step * o.beta2.ln) / o.beta2.ln;
    if rho > 5.0 {
        let limit = o.rho_infinity;
        let ratio = (rho - 4.0) / (limit - 4.0) * (rho - 2.0) / (limit - 2.0) * limit / rho;
        o.rectifier = sqrt(ratio * bias_correction(o.beta2, t.step));
    }
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let grad = select(g + o.weight_decay * p, g, DECOUPLED_WEIGHT_DECAY);
    s.exp_avg = blend(s.exp_avg, grad, o.beta1);
    s.exp_avg_sq = blend(s.exp_avg_sq, grad * grad, o.beta2);
    let root = sqrt(s.exp_avg_sq);
    let m = within_reach(s.exp_avg, root, adam_reach(o.beta1, o.beta2));
    let direction = o.first_factor * select(m, m / (root + o.eps) * o.rectifier, o.rectifier > 0.0);
    return p - lr * select(direction, direction + o.weight_decay * p, DECOUPLED_WEIGHT_DECAY);
}
