// Four neighbouring parameters or gradients in bf16, which is the upper half of an f32.

alias Stored = vec2u;

fn unpack(stored: Stored) -> vec4f {
    return bitcast<vec4f>((stored.xxyy << vec4(16u, 0u, 16u, 0u)) & vec4(0xffff0000u));
}

// Rounds to nearest, with ties to even.
fn pack(values: vec4f) -> Stored {
    let bits = bitcast<vec4u>(values);
    // A NaN must stay one, so that the optimizer skips the step.
    let is_nan = (bits & vec4(0x7fffffffu)) > vec4(0x7f800000u);
    let rounded = (bits + 0x7fffu + ((bits >> vec4(16u)) & vec4(1u))) >> vec4(16u);
    let halves = select(rounded, vec4(0x7fc0u), is_nan);
    return halves.xz | (halves.yw << vec2(16u));
}
