// 16-bit parameters with a hidden signed byte. It counts 254ths of the visible value's last place,
// so ±127 reaches exactly halfway to a neighbour, and a slow drift crosses there without a stall.

fn remainder_unit(shown: vec4f) -> vec4f {
    let power = bitcast<vec4f>(bitcast<vec4u>(shown) & vec4(0x7f800000u));
    return max(power, vec4(PARAM_LEAST_POWER)) * (PARAM_LAST_PLACE / 254.0);
}

fn with_remainder(shown: vec4f, word: u32) -> vec4f {
    return shown + signed_bytes(word) * remainder_unit(shown);
}

fn remainder_of(shown: vec4f, exact: vec4f, noise: u32) -> u32 {
    let counts = floor((exact - shown) / remainder_unit(shown) + fraction_of(spread(noise, 0u)));
    return join_signed_bytes(clamp(counts, vec4(-127.0), vec4(127.0)));
}

fn full_weights(run: Run, visible: Words) -> Quads {
    let words = read_remainder(run)[0];
    let shown = unpack_param(visible);
    return Quads(
        with_remainder(shown[0], words.x),
        with_remainder(shown[1], words.y),
        with_remainder(shown[2], words.z),
        with_remainder(shown[3], words.w),
    );
}

fn round_weights(run: Run, weights: Quads, noise: vec4u) -> Words {
    let exact = only_valid(weights, run);
    let visible = nearest_param(exact);
    let shown = unpack_param(visible);
    write_remainder(run, words_of_bytes(vec4(
        remainder_of(shown[0], exact[0], noise.x),
        remainder_of(shown[1], exact[1], noise.y),
        remainder_of(shown[2], exact[2], noise.z),
        remainder_of(shown[3], exact[3], noise.w),
    )));
    return visible;
}
