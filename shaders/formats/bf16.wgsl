// bf16, as the low 16 bits of each word.

const EXPONENTS_bf16 = 0x7f807f80u;
// The last place of a value whose exponent bits stand for 1, and the least such value that counts.
const LAST_PLACE_bf16 = 0x1p-7f;
const LEAST_POWER_bf16 = 0x1p-100f;

fn decode_bf16(halves: vec4u) -> vec4f {
    return bitcast<vec4f>(halves << vec4(16u));
}

// Rounds up when the bits that are cut off, plus the 16 bits of `push`, carry.
fn round_bf16(values: vec4f, push: vec4u) -> vec4u {
    let bits = bitcast<vec4u>(values);
    // From the largest finite value on, cut instead: it must not become infinite, nor a NaN zero.
    let at_the_top = (bits & vec4(0x7fffffffu)) >= vec4(0x7f7f0000u);
    return select(bits + push, bits, at_the_top) >> vec4(16u);
}

fn encode_nearest_bf16(values: vec4f) -> vec4u {
    return round_bf16(values, 0x7fffu + ((bitcast<vec4u>(values) >> vec4(16u)) & vec4(1u)));
}

fn encode_dithered_bf16(values: vec4f, noise: vec4u) -> vec4u {
    return round_bf16(values, noise >> vec4(16u));
}
