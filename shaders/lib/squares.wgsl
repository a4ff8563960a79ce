// Sums of squares that neither overflow nor vanish. x, y and z sum the small, middle and large
// values, the outer two scaled by 2⁸⁴ and 2⁻⁸⁴ before squaring. Such sums add as vectors.

const SQUARES_SHIFT = 84;

fn squares_of(values: vec4f) -> vec4f {
    let sizes = abs(values);
    let largest = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    let small = largest < 0x1p-40f;
    let large = largest >= 0x1p40f;
    let scaled = values * select(select(1.0, 0x1p84f, small), 0x1p-84f, large);
    return select(
        vec4f(),
        vec4f(dot(scaled, scaled)),
        vec4(small, !(small || large), large, false),
    );
}

// A sum on the scale of the next larger one. 2⁻¹⁶⁸ is no f32, so the exponent is lowered directly.
fn on_larger_scale(sum: f32) -> f32 {
    return select(0.0, bitcast<f32>(bitcast<u32>(sum) - (168u << 23u)), sum >= 0x1p42f);
}

// root·2^exponent.
struct WideNorm {
    root: f32,
    exponent: i32,
}

fn norm_of(squares: vec4f) -> WideNorm {
    if squares.z > 0.0 {
        return WideNorm(sqrt(squares.z + on_larger_scale(squares.y)), SQUARES_SHIFT);
    }
    if squares.y > 0.0 {
        return WideNorm(sqrt(squares.y + on_larger_scale(squares.x)), 0);
    }
    return WideNorm(sqrt(squares.x), -SQUARES_SHIFT);
}
