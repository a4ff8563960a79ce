// A run of 8-bit state in the coding CODING. A scale travels as the bits of a bf16.

fn scale_CODING8(values: Quads) -> u32 {
    return scale_for(values, REACH_CODING);
}

fn unpack_CODING8(words: Words, scale_bits: u32) -> Quads {
    let scale = bitcast<f32>(scale_bits << 16u);
    let codes = words[0];
    return Quads(
        decode_CODING8(codes.x, scale),
        decode_CODING8(codes.y, scale),
        decode_CODING8(codes.z, scale),
        decode_CODING8(codes.w, scale),
    );
}

fn dither_CODING8(values: Quads, scale_bits: u32, noise: vec4u, stream: u32) -> Words {
    let inverse = bitcast<f32>(0x7f000000u - (scale_bits << 16u));
    return words_of_bytes(vec4(
        encode_CODING8(values[0], inverse, spread(noise.x, stream)),
        encode_CODING8(values[1], inverse, spread(noise.y, stream)),
        encode_CODING8(values[2], inverse, spread(noise.z, stream)),
        encode_CODING8(values[3], inverse, spread(noise.w, stream)),
    ));
}
