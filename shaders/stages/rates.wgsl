// The learning rate of each element of a run.
fn rates_of(run: Run, lr: f32) -> Quads {
    if HAS_COLUMN_RATES {
        return lr * column_rates(run);
    }
    return Quads(vec4(lr), vec4(lr), vec4(lr), vec4(lr));
}

// A column whose factor is 0 keeps its values, even under a rule that finds its own step sizes.
fn unless_held(run: Run, old: Quads, next: Quads) -> Quads {
    if !HAS_COLUMN_RATES {
        return next;
    }
    let factors = column_rates(run);
    return Quads(
        select(next[0], old[0], factors[0] == vec4f()),
        select(next[1], old[1], factors[1] == vec4f()),
        select(next[2], old[2], factors[2] == vec4f()),
        select(next[3], old[3], factors[3] == vec4f()),
    );
}
