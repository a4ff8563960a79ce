fn prepare(o: ptr<function, Options>, t: TensorStep) {
    if t.step == 1.0 {
        o.gain = 1.0;
    }
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    var direction = g + o.weight_decay * p;
    if LR_IN_VELOCITY {
        direction *= -lr;
    }
    if o.momentum != 0.0 {
        s.momentum_buffer = o.momentum * s.momentum_buffer + o.gain * direction;
        direction = select(s.momentum_buffer, direction + o.momentum * s.momentum_buffer, NESTEROV);
    }
    return select(p - lr * direction, p + direction, LR_IN_VELOCITY);
}
