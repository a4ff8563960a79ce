// Replaces the low 16 bits of one word.

@group(0) @binding(0) var<uniform> index_and_half: vec2u;
@group(0) @binding(1) var<storage, read_write> words: array<u32>;

@compute @workgroup_size(1)
fn main() {
    let at = index_and_half.x;
    words[at] = (words[at] & 0xffff0000u) | index_and_half.y;
}
