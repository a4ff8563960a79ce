// A view that starts or ends inside a 16-byte vector.

@group(0) @binding(5) var<storage, read_write> view: array<f32>;

fn load_four(index: u32) -> vec4f {
    let element = 4u * index + vec4u(0u, 1u, 2u, 3u);
    let word = segment.first_word + min(element, vec4u(segment.len - 1u));
    let four = vec4f(view[word.x], view[word.y], view[word.z], view[word.w]);
    return select(vec4f(), four, element < vec4u(segment.len));
}

fn store_one(element: u32, value: f32) {
    if element < segment.len {
        view[segment.first_word + element] = value;
    }
}

fn store_four(index: u32, four: vec4f) {
    store_one(4u * index, four.x);
    store_one(4u * index + 1u, four.y);
    store_one(4u * index + 2u, four.z);
    store_one(4u * index + 3u, four.w);
}
