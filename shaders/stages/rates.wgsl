// The learning rate of each element of a run.
fn rates_of(run: Run, lr: f32) -> Quads {
    if HAS_COLUMN_RATES {
        return lr * column_rates(run);
    }
    return Quads(vec4(lr), vec4(lr), vec4(lr), vec4(lr));
}
