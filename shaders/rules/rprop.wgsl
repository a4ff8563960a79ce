fn start(p: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) {
    s.step_size = lr;
}

fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    let turn = sign(g) * sign(s.prev);
    let flipped = turn < vec4f();
    let factor = select(
        select(vec4f(1.0), vec4f(o.grow), turn > vec4f()),
        vec4f(o.shrink),
        flipped,
    );
    s.step_size = clamp(s.step_size * factor, vec4f(o.least_step), vec4f(o.most_step));
    s.prev = select(g, vec4f(), flipped);
    return p - sign(s.prev) * s.step_size;
}
