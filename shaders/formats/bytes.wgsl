// Four 8-bit codes to a word, the first in its low bits.

fn split_bytes(word: u32) -> vec4u {
    return (vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu);
}

fn signed_bytes(word: u32) -> vec4f {
    return vec4f(bitcast<vec4i>(vec4(word) << vec4(24u, 16u, 8u, 0u)) >> vec4(24u));
}

fn join_bytes(codes: vec4u) -> u32 {
    return (codes.x | (codes.y << 8u)) | ((codes.z << 16u) | (codes.w << 24u));
}

fn join_signed_bytes(codes: vec4f) -> u32 {
    return join_bytes(bitcast<vec4u>(vec4i(codes)) & vec4(0xffu));
}

fn words_of_bytes(words: vec4u) -> Words {
    return Words(words, vec4u(), vec4u(), vec4u());
}
