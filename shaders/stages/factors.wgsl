// The arithmetic of factored state, on side storage.

fn sum_of(first: u32, count: u32, stride: u32) -> f32 {
    var sum = 0.0;
    for (var part = 0u; part < count; part++) {
        sum += side[first + part * stride];
    }
    return sum;
}

fn blend_mean(at: u32, sum: f32, count: u32, o: Options) {
    side[at] = mix(side[at], sum / f32(count), o.factor_weight);
}

fn row_factor(row_mean: f32, matrix_mean: f32, o: Options) -> f32 {
    return row_mean / max(matrix_mean, max(o.factor_floor, 1e-37));
}
