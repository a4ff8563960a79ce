fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    s.exp_avg = blend(s.exp_avg, g, o.beta);
    // Dividing by at least |m| clips the ratio without ever overflowing.
    let divisor = max(max(o.rho * s.hessian, vec4f(o.eps)), abs(s.exp_avg));
    return p - lr * (s.exp_avg / divisor + o.weight_decay * p);
}
