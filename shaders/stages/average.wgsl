// The moving average of the weights, moved one step towards `weights`.
fn averaged(words: Words, weights: Quads) -> Words {
    let average = unpack_f32(words);
    let share = control.average_share;
    return nearest_f32((average - share * average) + share * weights);
}
