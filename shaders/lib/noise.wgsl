// Random bits for stochastic rounding.

// A bijection in which every input bit affects every output bit. The multipliers are those of
// Chris Wellons's "lowbias32".
fn hash(input: u32) -> u32 {
    var x = (input ^ (input >> 16u)) * 0x7feb352du;
    x = (x ^ (x >> 15u)) * 0x846ca68bu;
    return x ^ (x >> 16u);
}

// Four words from one hash, each uniform in its top 20 bits. `stream` tells apart the values that
// are rounded for one element.
fn spread(word: u32, stream: u32) -> vec4u {
    return vec4(word * (1u + stream * 0x9e3779b2u)) << vec4(0u, 4u, 8u, 12u);
}

// Uniform in [0, 1].
fn fraction_of(noise: vec4u) -> vec4f {
    return vec4f(noise) * 0x1p-32f;
}
