// A run of 8-bit state in the coding CODING.

fn unpack_CODING8(words: Words, scale: u32) -> Quads {
    let step = CODING_step(scale);
    let codes = words[0];
    return Quads(decode_CODING8(codes.x, step), decode_CODING8(codes.y, step), decode_CODING8(codes.z, step), decode_CODING8(codes.w, step));
}

fn dither_CODING8(values: Quads, scale: u32, noise: vec4u, stream: u32) -> Words {
    let inverse = 1.0 / scale_value(scale);
    return words_of_bytes(vec4(
        encode_CODING8(values[0], inverse, spread(noise.x, stream)),
        encode_CODING8(values[1], inverse, spread(noise.y, stream)),
        encode_CODING8(values[2], inverse, spread(noise.z, stream)),
        encode_CODING8(values[3], inverse, spread(noise.w, stream)),
    ));
}
