// Looks tokens up in a table. A thread owns four neighbouring values.

struct Shape {
    // A multiple of 4.
    tokens: u32,
    // A row of the table, in fours.
    width: u32,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(1) var<storage> tokens: array<vec4u>;
@group(0) @binding(2) var<storage> table: array<Stored>;
@group(0) @binding(3) var<storage, read_write> outputs: array<vec4f>;
@group(0) @binding(4) var<storage> output_grads: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> table_grads: array<Stored>;

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3u) {
    let place = id.x / shape.width;
    if place < shape.tokens {
        let token = tokens[place / 4u][place % 4u];
        outputs[id.x] = unpack(table[token * shape.width + id.x % shape.width]);
    }
}

// Each row searches the batch for its token: WGSL has no float atomics, and this order repeats.
@compute @workgroup_size(64)
fn backward(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&table_grads) {
        return;
    }
    let column = id.x % shape.width;
    var sum = vec4f();
    for (var place = 0u; place < shape.tokens; place += 4u) {
        let same = tokens[place / 4u] == vec4(id.x / shape.width);
        var found = dot(vec4u(same), vec4(1u, 2u, 4u, 8u));
        for (; found != 0u; found &= found - 1u) {
            sum += output_grads[(place + firstTrailingBit(found)) * shape.width + column];
        }
    }
    table_grads[id.x] = pack(sum);
}
