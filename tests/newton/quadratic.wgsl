// (x - c)ᵀ H (x - c) / 2.

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> gradient: array<f32>;
@group(0) @binding(2) var<storage, read> centre: array<f32>;
@group(0) @binding(3) var<storage, read> hessian: array<f32>;
@group(0) @binding(4) var<storage, read_write> loss: f32;

@compute @workgroup_size(64)
fn slopes(@builtin(global_invocation_id) id: vec3u) {
    let n = arrayLength(&x);
    if id.x < n {
        var sum = 0.0;
        for (var k = 0u; k < n; k++) {
            sum += hessian[min(id.x, k) * n + max(id.x, k)] * (x[k] - centre[k]);
        }
        gradient[id.x] = sum;
    }
}

@compute @workgroup_size(1)
fn height() {
    var sum = 0.0;
    for (var k = 0u; k < arrayLength(&x); k++) {
        sum += gradient[k] * (x[k] - centre[k]);
    }
    loss = sum / 2.0;
}
