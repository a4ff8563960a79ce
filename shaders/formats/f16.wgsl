// IEEE half precision, as the low 16 bits of each word. The built-in conversions may round either
// way, flush subnormals or give NaN out of range, so this is integer code.

const EXPONENTS_f16 = 0x7c007c00u;
const LAST_PLACE_f16 = 0x1p-10f;
const LEAST_POWER_f16 = 0x1p-14f;

// The difference of the two formats' exponent biases, in an f32's exponent bits.
const F16_REBIAS = 0x38000000u;

fn decode_f16(halves: vec4u) -> vec4f {
    let size = halves & vec4(0x7fffu);
    let normal = (size << vec4(13u))
        + select(vec4(F16_REBIAS), vec4(2u * F16_REBIAS), size >= vec4(0x7c00u));
    let bits = select(normal, bitcast<vec4u>(vec4f(size) * 0x1p-24f), size < vec4(0x400u));
    return bitcast<vec4f>(bits | ((halves & vec4(0x8000u)) << vec4(16u)));
}

// `push` is added to the 13 bits that are cut off; `subnormal` is the result below 2⁻¹⁴.
fn round_f16(values: vec4f, push: vec4u, subnormal: vec4f) -> vec4u {
    let bits = bitcast<vec4u>(values);
    let size = bits & vec4(0x7fffffffu);
    let normal = min((size - F16_REBIAS + push) >> vec4(13u), vec4(0x7bffu));
    let finite = select(normal, vec4u(subnormal), size < vec4(0x38800000u));
    let special = select(vec4(0x7c00u), vec4(0x7e00u), size > vec4(0x7f800000u));
    return select(finite, special, size >= vec4(0x7f800000u))
        | ((bits >> vec4(16u)) & vec4(0x8000u));
}

fn subnormal_counts(values: vec4f) -> vec4f {
    return min(abs(values), vec4(LEAST_POWER_f16)) * 0x1p24f;
}

fn encode_nearest_f16(values: vec4f) -> vec4u {
    let odd = (bitcast<vec4u>(values) >> vec4(13u)) & vec4(1u);
    return round_f16(values, 0xfffu + odd, round(subnormal_counts(values)));
}

fn encode_dithered_f16(values: vec4f, noise: vec4u) -> vec4u {
    let counts = subnormal_counts(values);
    return round_f16(
        values,
        noise >> vec4(19u),
        floor(counts) + vec4f(fraction_of(noise) < fract(counts)),
    );
}
