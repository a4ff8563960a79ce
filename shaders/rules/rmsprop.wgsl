fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let grad = g + o.weight_decay * p;
    s.square_avg = blend(s.square_avg, grad * grad, o.alpha);
    var variance = s.square_avg;
    if CENTERED {
        s.grad_avg = blend(s.grad_avg, grad, o.alpha);
        variance = max(variance - s.grad_avg * s.grad_avg, vec4f());
    }
    var direction = grad / root_with_eps(variance, o.eps, EPS_IN_SQRT);
    if o.momentum != 0.0 {
        s.momentum_buffer = o.momentum * s.momentum_buffer + direction;
        direction = s.momentum_buffer;
    }
    return p - lr * direction;
}
