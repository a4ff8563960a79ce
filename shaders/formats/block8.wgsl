// 8-bit state in blocks of 16 with one bf16 scale. A thread owns its block, so nothing is shared.
// A signed code c stands for ±(c / 127)²·scale, and an unsigned one for (c / 255)⁴·scale.
// Rounding is unbiased in the value, not in the code: a slow average would pile up the difference.

// The bf16 bits of the block's largest size, rounded up and kept invertible.
fn block_scale(values: Quads) -> u32 {
    let sizes = max(max(abs(values[0]), abs(values[1])), max(abs(values[2]), abs(values[3])));
    let largest = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    return (bitcast<u32>(clamp(largest, 0x1p-120f, 0x1p124f)) + 0xffffu) >> 16u;
}

fn scale_value(scale: u32) -> f32 {
    return bitcast<f32>(scale << 16u);
}

// Working in roots keeps every product a normal number, whatever the scale.
fn signed_step(scale: u32) -> f32 {
    return sqrt(scale_value(scale)) / 127.0;
}

fn non_negative_step(scale: u32) -> f32 {
    return sqrt(sqrt(scale_value(scale))) / 255.0;
}

fn decode_signed8(word: u32, step: f32) -> vec4f {
    let root = signed_bytes(word) * step;
    return root * abs(root);
}

fn decode_non_negative8(word: u32, step: f32) -> vec4f {
    let root = unsigned_bytes(word) * step;
    let square = root * root;
    return square * square;
}

// With `level` between the squares of c and c + 1, the chance of c + 1 is (level − c²) / (2c + 1).
fn encode_signed8(values: vec4f, inverse_scale: f32, noise: vec4u) -> u32 {
    let level = abs(values) * inverse_scale;
    let low = min(floor(sqrt(level) * 127.0), vec4(126.0));
    let rises = level * 16129.0 > low * low + vec4f(noise) * (low * 0x1p-31f + 0x1p-32f);
    let size = low + vec4f(rises);
    return join_signed_bytes(select(size, -size, values < vec4f()));
}

// Only zero is coded as zero, since rules divide by this value.
fn encode_non_negative8(values: vec4f, inverse_scale: f32, noise: vec4u) -> u32 {
    let level = values * inverse_scale;
    let low = clamp(floor(sqrt(sqrt(level)) * 255.0), vec4f(values > vec4f()), vec4(254.0));
    let below = (low * low) * (low * low);
    let above = ((low + 1.0) * (low + 1.0)) * ((low + 1.0) * (low + 1.0));
    let rises = level * 4228250625.0 > below + fraction_of(noise) * (above - below);
    return join_bytes(vec4u(low) + vec4u(rises));
}
