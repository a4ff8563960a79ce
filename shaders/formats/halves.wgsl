// A run of the 16-bit format HALF, two elements to a word.

fn unpack_pair_HALF(words: vec2u) -> vec4f {
    return decode_HALF(vec4(words.x & 0xffffu, words.x >> 16u, words.y & 0xffffu, words.y >> 16u));
}

fn unpack_HALF(words: Words) -> Quads {
    return Quads(
        unpack_pair_HALF(words[0].xy),
        unpack_pair_HALF(words[0].zw),
        unpack_pair_HALF(words[1].xy),
        unpack_pair_HALF(words[1].zw),
    );
}

fn join_HALF(first: vec4u, second: vec4u) -> vec4u {
    return vec4(first.xz, second.xz) | (vec4(first.yw, second.yw) << vec4(16u));
}

fn nearest_HALF(values: Quads) -> Words {
    return Words(
        join_HALF(encode_nearest_HALF(values[0]), encode_nearest_HALF(values[1])),
        join_HALF(encode_nearest_HALF(values[2]), encode_nearest_HALF(values[3])),
        vec4u(),
        vec4u(),
    );
}

fn dither_HALF(values: Quads, noise: vec4u, stream: u32) -> Words {
    return Words(
        join_HALF(
            encode_dithered_HALF(values[0], spread(noise.x, stream)),
            encode_dithered_HALF(values[1], spread(noise.y, stream)),
        ),
        join_HALF(
            encode_dithered_HALF(values[2], spread(noise.z, stream)),
            encode_dithered_HALF(values[3], spread(noise.w, stream)),
        ),
        vec4u(),
        vec4u(),
    );
}
