// Parameters with no hidden bits. Each way of keeping parameters has these two functions.

fn full_weights(run: Run, visible: Words) -> Quads {
    return unpack_param(visible);
}

fn round_weights(run: Run, weights: Quads, noise: vec4u) -> Words {
    if ROUNDS_TO_NEAREST {
        return nearest_param(weights);
    }
    return dither_param(weights, noise, 0u);
}
