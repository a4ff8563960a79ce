fn visit(index: u32, x: f32, y: f32) -> f32 {
    let valley = y - x * x;
    put(index, vec2f(-400.0 * x * valley - 2.0 * (1.0 - x), 200.0 * valley));
    return 100.0 * valley * valley + (1.0 - x) * (1.0 - x);
}
