// What the host decides for one submission. `Controls` in space.rs is its twin.
struct Controls {
    step: f32,
    gradient_tolerance: f32,
    // One over the gradient's norm.
    downhill_scale: f32,
    // Conjugate gradients end once the residual's squared norm is this small.
    residual_goal: f32,
    damping: f32,
    // Nonzero if a negative pivot is acceptable.
    indefinite: u32,
    pairs_held: u32,
    newest_pair: u32,
}

@group(0) @binding(1) var<uniform> controls: Controls;

// Slots of the solver's own vectors. A method's begin at METHOD_SLOTS.
const ORIGIN = 0u;
const GRADIENT = 1u;
const DIRECTION = 2u;
const METHOD_SLOTS = 3u;

// Rows 0 and 1 of `scalars` belong to the line search.
const METHOD_ROWS = 2u;

// By the bits, since compilers may assume that every float is finite.
fn is_finite(value: f32) -> bool {
    return (bitcast<u32>(value) & 0x7f800000u) != 0x7f800000u;
}
