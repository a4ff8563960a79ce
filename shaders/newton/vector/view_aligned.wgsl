// A view made of whole 16-byte vectors.

@group(0) @binding(5) var<storage, read_write> view: array<vec4f>;

fn load_four(index: u32) -> vec4f {
    let last = segment.len / 4u - 1u;
    return select(vec4f(), view[segment.first_word / 4u + min(index, last)], index <= last);
}

fn store_four(index: u32, four: vec4f) {
    if index < segment.len / 4u {
        view[segment.first_word / 4u + index] = four;
    }
}
