// Random bits for stochastic rounding.

// A bijection in which every input bit affects every output bit. The multipliers are those of
// Chris Wellons's "lowbias32".
fn hash(input: u32) -> u32 {
    var x = (input ^ (input >> 16u)) * 0x7feb352du;
    x = (x ^ (x >> 15u)) * 0x846ca68bu;
    return x ^ (x >> 16u);
}

// Four words from one hash. Each is uniform, since its multiplier is odd; use their high bits.
// `stream` tells apart the values that are rounded for one element.
fn spread(word: u32, stream: u32) -> vec4u {
    return word * (vec4(0x9e3779b1u, 0x85ebca77u, 0xc2b2ae3du, 0x27d4eb2fu) + stream * 0x5bd1e996u);
}

// Uniform in [0, 1].
fn fraction_of(noise: vec4u) -> vec4f {
    return vec4f(noise) * 0x1p-32f;
}
