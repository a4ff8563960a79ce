// Up to 16 values, and the words that hold them in some format.
alias Quads = mat4x4f;
alias Words = array<vec4u, 4>;

// The exponent bits in a word.
const EXPONENTS_f32 = 0x7f800000u;

// Every float format has the same three functions: unpack, nearest and dither.

fn unpack_f32(words: Words) -> Quads {
    return Quads(
        bitcast<vec4f>(words[0]),
        bitcast<vec4f>(words[1]),
        bitcast<vec4f>(words[2]),
        bitcast<vec4f>(words[3]),
    );
}

fn nearest_f32(values: Quads) -> Words {
    return Words(
        bitcast<vec4u>(values[0]),
        bitcast<vec4u>(values[1]),
        bitcast<vec4u>(values[2]),
        bitcast<vec4u>(values[3]),
    );
}

fn dither_f32(values: Quads, noise: vec4u, stream: u32) -> Words {
    return nearest_f32(values);
}
