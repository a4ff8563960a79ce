// Sums the squared gradients along the rows and columns of one block.

fn raw_gradient(base: u32, element: u32) -> f32 {
    let word = grad[base + element / GRADS_PER_WORD] >> (16u * (element % GRADS_PER_WORD));
    return unpack_grad(Words(vec4(word, 0u, 0u, 0u), vec4u(), vec4u(), vec4u()))[0].x;
}

fn sum_of_squares(base: u32, first: u32, count: u32, stride: u32) -> u32 {
    var sums = vec4f();
    for (var index = 0u; index < count; index += 4u) {
        let indices = index + vec4(0u, 1u, 2u, 3u);
        let at = first + min(indices, vec4(count - 1u)) * stride;
        let g = staged_quad(vec4(raw_gradient(base, at.x), raw_gradient(base, at.y), raw_gradient(base, at.z), raw_gradient(base, at.w)));
        sums += select(vec4f(), g * g, indices < vec4(count));
    }
    return bitcast<u32>((sums.x + sums.y) + (sums.z + sums.w));
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = workgroup_index(id, count);
    if control.applies == 0u || index >= arrayLength(&tiles) {
        return;
    }
    let block = tiles[index];
    // Columns first: their loads are side by side, and bring the block into the cache for the rows.
    for (var column = thread; column < block.matrices * block.columns; column += WORKGROUP_SIZE) {
        let first = block.first + column / block.columns * block.rows * block.stride + column % block.columns;
        side[block.column_sums + column] = sum_of_squares(block.grad, first, block.rows, block.stride);
    }
    for (var row = thread; row < block.matrices * block.rows; row += WORKGROUP_SIZE) {
        side[block.row_sums + row] = sum_of_squares(block.grad, block.first + row * block.stride, block.columns, 1u);
    }
}
