// Sophia's Gauss-Newton-Bartlett estimate of the Hessian's diagonal: the batch size times the
// squared gradient, for labels that were drawn from the model.

struct Blend {
    examples: f32,
    // The weight of the new estimate.
    share: f32,
}

@group(0) @binding(0) var<uniform> blend: Blend;
@group(0) @binding(1) var<storage> grads: array<Stored>;
@group(0) @binding(2) var<storage, read_write> curvature: array<vec4f>;

@compute @workgroup_size(64)
fn blend_curvature(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&curvature) {
        let grad = unpack(grads[id.x]);
        curvature[id.x] = mix(curvature[id.x], blend.examples * grad * grad, blend.share);
    }
}
