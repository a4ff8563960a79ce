// Softmax cross-entropy, and the gradient of its mean over the batch. A thread owns one example.

struct Shape {
    examples: u32,
    classes: u32,
    // A row of logits, in fours. It may end in padding.
    width: u32,
    // Not 0: draw each label from the model's own prediction, to estimate curvature.
    draws_labels: u32,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(1) var<storage> logits: array<vec4f>;
@group(0) @binding(2) var<storage> labels: array<u32>;
@group(0) @binding(3) var<storage, read_write> logit_grads: array<vec4f>;
// The loss, and 1 where the label is the likeliest class.
@group(0) @binding(4) var<storage, read_write> scores: array<vec2f>;

const IMPOSSIBLE = -1e30;

fn classes_at(four: u32) -> vec4u {
    return 4u * four + vec4(0u, 1u, 2u, 3u);
}

fn logits_at(example: u32, four: u32) -> vec4f {
    let real = classes_at(four) < vec4(shape.classes);
    return select(vec4(IMPOSSIBLE), logits[example * shape.width + four], real);
}

// A number in [0, 1).
fn hash(seed: u32) -> f32 {
    let mixed = (seed ^ (seed >> 16u)) * 0x9e3779b1u;
    return f32(((mixed ^ (mixed >> 15u)) * 0x85ebca6bu) >> 8u) * 0x1p-24f;
}

// The low bits of the sum differ with every example and step, so they serve as the seed.
fn draw_label(example: u32, largest: f32, sum: f32) -> u32 {
    var left = sum * hash(bitcast<u32>(sum) + bitcast<u32>(largest) + example);
    var label = 0u;
    for (; label + 1u < shape.classes; label++) {
        left -= exp(logits[example * shape.width + label / 4u][label % 4u] - largest);
        if left < 0.0 {
            break;
        }
    }
    return label;
}

@compute @workgroup_size(64)
fn cross_entropy(@builtin(global_invocation_id) id: vec3u) {
    let example = id.x;
    if example >= shape.examples {
        return;
    }
    var tops = vec4(IMPOSSIBLE);
    for (var four = 0u; four < shape.width; four++) {
        tops = max(tops, logits_at(example, four));
    }
    let largest = max(max(tops.x, tops.y), max(tops.z, tops.w));
    var sum = 0.0;
    for (var four = 0u; four < shape.width; four++) {
        sum += dot(exp(logits_at(example, four) - largest), vec4(1.0));
    }
    var label = labels[example];
    if shape.draws_labels != 0u {
        label = draw_label(example, largest, sum);
    }
    for (var four = 0u; four < shape.width; four++) {
        let chances = exp(logits_at(example, four) - largest) / sum;
        let wanted = vec4f(classes_at(four) == vec4(label));
        logit_grads[example * shape.width + four] = (chances - wanted) / f32(shape.examples);
    }
    let logit = logits[example * shape.width + label / 4u][label % 4u];
    scores[example] = vec2(log(sum) + (largest - logit), f32(logit == largest));
}
