// 8-bit state, in blocks of 16 that share a power of two as their scale. A thread owns its block.
//
// A code is the low exponent bits and the top four mantissa bits of the f32 `2 + |value| / scale`.
// Steps are even near zero and about 4% of the value further up. Within a step the coding is linear,
// so adding noise to the bits and cutting them is unbiased, and takes no root or conversion. A scale
// that doubles leaves the large values on the same grid, so they are not rounded again.

const CODE_SHIFT = 19u;
const TWO_BITS = 0x40000000u;

// A little under the largest value over the scale that each coding holds.
const REACH_signed = 493.0;
const REACH_non_negative = 126900.0;

fn scale_for(values: Quads, reach: f32) -> u32 {
    let sizes = max(max(abs(values[0]), abs(values[1])), max(abs(values[2]), abs(values[3])));
    let least = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)) * (1.0 / reach);
    return ((bitcast<u32>(clamp(least, 0x1p-126f, 0x1p118f)) + 0x7fffffu) & 0x7f800000u) >> 16u;
}

fn size_of_code(codes: vec4u, scale: f32) -> vec4f {
    return bitcast<vec4f>((codes << vec4(CODE_SHIFT)) | vec4(TWO_BITS)) * scale - 2.0 * scale;
}

fn code_of_level(level: vec4f, noise: vec4u) -> vec4u {
    return (bitcast<vec4u>(level) + (noise >> vec4(32u - CODE_SHIFT))) >> vec4(CODE_SHIFT);
}

// The top bit of a signed code is its sign.
fn decode_signed8(word: u32, scale: f32) -> vec4f {
    let size = size_of_code(split_bytes(word) & vec4(0x7fu), scale);
    let signs = (vec4(word) << vec4(24u, 16u, 8u, 0u)) & vec4(0x80000000u);
    return bitcast<vec4f>(bitcast<vec4u>(size) | signs);
}

fn decode_non_negative8(word: u32, scale: f32) -> vec4f {
    return size_of_code(split_bytes(word), scale);
}

fn encode_signed8(values: vec4f, inverse_scale: f32, noise: vec4u) -> u32 {
    let signs = join_bytes(bitcast<vec4u>(values) >> vec4(24u)) & 0x80808080u;
    return join_bytes(code_of_level(abs(values) * inverse_scale + 2.0, noise) & vec4(0x7fu))
        | signs;
}

// Rules divide by this value, so it never falls to the code 0.
fn encode_non_negative8(values: vec4f, inverse_scale: f32, noise: vec4u) -> u32 {
    return join_bytes(
        code_of_level(max(values * inverse_scale + 2.0, vec4(2.125)), noise) & vec4(0xffu),
    );
}
