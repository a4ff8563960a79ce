// 16-bit parameters with a hidden f32 master. A master that does not round to the visible value is
// out of date, because the caller wrote that value, and gives way to it.

fn full_weights(run: Run, visible: Words) -> Quads {
    let master = unpack_f32(read_master(run));
    let rounded = unpack_param(nearest_param(master));
    let shown = unpack_param(visible);
    return Quads(
        select(shown[0], master[0], rounded[0] == shown[0]),
        select(shown[1], master[1], rounded[1] == shown[1]),
        select(shown[2], master[2], rounded[2] == shown[2]),
        select(shown[3], master[3], rounded[3] == shown[3]),
    );
}

fn round_weights(run: Run, weights: Quads, noise: vec4u) -> Words {
    write_master(run, nearest_f32(only_valid(weights, run)));
    return nearest_param(weights);
}
