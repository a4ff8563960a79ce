// Softmax regression: the mean cross-entropy, plus DECAY / 2 times the sum of the squared weights.

const CLASSES = 10u;
const FEATURES = 65u;
const WEIGHTS = CLASSES * FEATURES;
const DECAY = 0.001;
const THREADS = 64u;

struct Sample {
    features: array<f32, FEATURES>,
    label: f32,
}

struct Scratch {
    probabilities: array<f32, CLASSES>,
    // A derivative with respect to the logits, on its way back to the weights.
    errors: array<f32, CLASSES>,
    loss: f32,
}

@group(0) @binding(0) var<storage, read> samples: array<Sample>;
@group(0) @binding(1) var<storage, read_write> scratch: array<Scratch>;
// The weights, or the vector that the Hessian multiplies.
@group(0) @binding(2) var<storage, read> input: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

fn logits(sample: u32) -> array<f32, CLASSES> {
    var sums: array<f32, CLASSES>;
    for (var weight = 0u; weight < WEIGHTS; weight++) {
        sums[weight / FEATURES] += input[weight] * samples[sample].features[weight % FEATURES];
    }
    return sums;
}

@compute @workgroup_size(THREADS)
fn predict(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&samples) {
        return;
    }
    var z = logits(id.x);
    var largest = z[0];
    for (var k = 1u; k < CLASSES; k++) {
        largest = max(largest, z[k]);
    }
    var sum = 0.0;
    for (var k = 0u; k < CLASSES; k++) {
        sum += exp(z[k] - largest);
    }
    let label = u32(samples[id.x].label);
    for (var k = 0u; k < CLASSES; k++) {
        let probability = exp(z[k] - largest) / sum;
        scratch[id.x].probabilities[k] = probability;
        scratch[id.x].errors[k] = probability - f32(k == label);
    }
    scratch[id.x].loss = log(sum) + (largest - z[label]);
}

// How the errors change along `input`, at the probabilities of the last prediction.
@compute @workgroup_size(THREADS)
fn perturb(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&samples) {
        return;
    }
    var z = logits(id.x);
    var mean = 0.0;
    for (var k = 0u; k < CLASSES; k++) {
        mean += scratch[id.x].probabilities[k] * z[k];
    }
    for (var k = 0u; k < CLASSES; k++) {
        scratch[id.x].errors[k] = scratch[id.x].probabilities[k] * (z[k] - mean);
    }
}

// After `predict` this gives the gradient, and after `perturb` the Hessian's product.
@compute @workgroup_size(THREADS)
fn pull_back(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= WEIGHTS {
        return;
    }
    let count = arrayLength(&samples);
    var sum = 0.0;
    for (var n = 0u; n < count; n++) {
        sum += scratch[n].errors[id.x / FEATURES] * samples[n].features[id.x % FEATURES];
    }
    output[id.x] = sum / f32(count) + DECAY * input[id.x];
}

var<workgroup> partial_losses: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn add_losses(@builtin(local_invocation_index) thread: u32) {
    let count = arrayLength(&scratch);
    var sum = 0.0;
    for (var n = thread; n < count; n += THREADS) {
        sum += scratch[n].loss / f32(count);
    }
    for (var weight = thread; weight < WEIGHTS; weight += THREADS) {
        sum += DECAY / 2.0 * input[weight] * input[weight];
    }
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        partial_losses[thread] = sum;
        workgroupBarrier();
        sum += partial_losses[thread ^ half];
        workgroupBarrier();
    }
    if thread == 0u {
        output[0] = sum;
    }
}

// A thread takes five neighbouring entries of a row, which share their class.
@compute @workgroup_size(THREADS)
fn hessian(@builtin(global_invocation_id) id: vec3u) {
    let row = 5u * id.x / WEIGHTS;
    let column = 5u * id.x % WEIGHTS;
    // Only the upper triangle is read.
    if column + 4u < row || row >= WEIGHTS {
        return;
    }
    let count = arrayLength(&samples);
    let same_class = f32(row / FEATURES == column / FEATURES);
    let first = column % FEATURES;
    var sums: array<f32, 5>;
    for (var n = 0u; n < count; n++) {
        let p = scratch[n].probabilities[row / FEATURES];
        let q = scratch[n].probabilities[column / FEATURES];
        let factor = p * (same_class - q) * samples[n].features[row % FEATURES];
        sums[0] += factor * samples[n].features[first];
        sums[1] += factor * samples[n].features[first + 1u];
        sums[2] += factor * samples[n].features[first + 2u];
        sums[3] += factor * samples[n].features[first + 3u];
        sums[4] += factor * samples[n].features[first + 4u];
    }
    for (var k = 0u; k < 5u; k++) {
        output[5u * id.x + k] = sums[k] / f32(count) + DECAY * f32(row == column + k);
    }
}
