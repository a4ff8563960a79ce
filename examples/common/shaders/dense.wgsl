// A dense layer: outputs = max(inputs, least_input) · weights + biases, all row-major.
// A thread owns a 4×4 block of the result, so eight loads feed 64 products. A block's rows are the
// columns of a `mat4x4f`, which is why the factors below stand in reverse order.

struct Shape {
    // In blocks.
    rows: u32,
    inputs: u32,
    outputs: u32,
    // 0 makes a ReLU of the inputs.
    least_input: f32,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(1) var<storage> inputs: array<vec4f>;
@group(0) @binding(2) var<storage> weights: array<Stored>;
@group(0) @binding(3) var<storage> biases: array<Stored>;
@group(0) @binding(4) var<storage, read_write> outputs: array<vec4f>;
@group(0) @binding(5) var<storage> output_grads: array<vec4f>;
@group(0) @binding(6) var<storage, read_write> input_grads: array<vec4f>;
@group(0) @binding(7) var<storage, read_write> weight_grads: array<Stored>;
@group(0) @binding(8) var<storage, read_write> bias_grads: array<Stored>;

// Where the four rows of a block lie, in a matrix that is `width` blocks wide.
fn block_at(row: u32, column: u32, width: u32) -> vec4u {
    return (4u * row + vec4(0u, 1u, 2u, 3u)) * width + column;
}

fn input_block(row: u32, input: u32) -> mat4x4f {
    let at = block_at(row, input, shape.inputs);
    let least = vec4(shape.least_input);
    return mat4x4f(max(inputs[at.x], least), max(inputs[at.y], least), max(inputs[at.z], least), max(inputs[at.w], least));
}

fn weight_block(input: u32, output: u32) -> mat4x4f {
    let at = block_at(input, output, shape.outputs);
    return mat4x4f(unpack(weights[at.x]), unpack(weights[at.y]), unpack(weights[at.z]), unpack(weights[at.w]));
}

fn output_grad_block(row: u32, output: u32) -> mat4x4f {
    let at = block_at(row, output, shape.outputs);
    return mat4x4f(output_grads[at.x], output_grads[at.y], output_grads[at.z], output_grads[at.w]);
}

@compute @workgroup_size(64)
fn forward(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x / shape.outputs;
    let output = id.x % shape.outputs;
    if row >= shape.rows {
        return;
    }
    let bias = unpack(biases[output]);
    var sum = mat4x4f(bias, bias, bias, bias);
    for (var input = 0u; input < shape.inputs; input++) {
        sum += weight_block(input, output) * input_block(row, input);
    }
    let at = block_at(row, output, shape.outputs);
    outputs[at.x] = sum[0];
    outputs[at.y] = sum[1];
    outputs[at.z] = sum[2];
    outputs[at.w] = sum[3];
}

fn store_input_grad(at: u32, grad: vec4f) {
    input_grads[at] = select(vec4f(), grad, inputs[at] > vec4(shape.least_input));
}

@compute @workgroup_size(64)
fn backward_inputs(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x / shape.inputs;
    let input = id.x % shape.inputs;
    if row >= shape.rows {
        return;
    }
    var sum = mat4x4f();
    for (var output = 0u; output < shape.outputs; output++) {
        sum += transpose(weight_block(input, output)) * output_grad_block(row, output);
    }
    let at = block_at(row, input, shape.inputs);
    store_input_grad(at.x, sum[0]);
    store_input_grad(at.y, sum[1]);
    store_input_grad(at.z, sum[2]);
    store_input_grad(at.w, sum[3]);
}

@compute @workgroup_size(64)
fn backward_parameters(@builtin(global_invocation_id) id: vec3u) {
    let input = id.x / shape.outputs;
    let output = id.x % shape.outputs;
    if input >= shape.inputs {
        return;
    }
    var sum = mat4x4f();
    var bias_sum = vec4f();
    for (var row = 0u; row < shape.rows; row++) {
        let grads = output_grad_block(row, output);
        sum += grads * transpose(input_block(row, input));
        bias_sum += grads * vec4(1.0);
    }
    let at = block_at(input, output, shape.outputs);
    weight_grads[at.x] = pack(sum[0]);
    weight_grads[at.y] = pack(sum[1]);
    weight_grads[at.z] = pack(sum[2]);
    weight_grads[at.w] = pack(sum[3]);
    if input == 0u {
        bias_grads[output] = pack(bias_sum);
    }
}
