fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let grad = g + o.weight_decay * p;
    s.square_avg = blend(s.square_avg, grad * grad, o.rho);
    let delta = grad * sqrt(s.acc_delta + o.eps) * inverseSqrt(s.square_avg + o.eps);
    s.acc_delta = blend(s.acc_delta, delta * delta, o.rho);
    return p - lr * delta;
}
