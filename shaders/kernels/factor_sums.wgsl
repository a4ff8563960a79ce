// Sums the squared gradients along the rows and columns of one block.

fn raw_gradient(base: u32, element: u32) -> f32 {
    let word = grad[base + element / GRADS_PER_WORD] >> (16u * (element % GRADS_PER_WORD));
    return unpack_grad(Words(vec4(word, 0u, 0u, 0u), vec4u(), vec4u(), vec4u()))[0].x;
}

// Four sums at once. Each has its own first element and its own count, and all have one stride.
fn sums_of_squares(base: u32, firsts: vec4u, counts: vec4u, stride: u32) -> vec4f {
    var sums = vec4f();
    for (var index = 0u; index < counts.x; index++) {
        let inside = vec4(index) < counts;
        let at = select(vec4(firsts.x), firsts, inside) + index * stride;
        let raw = vec4(
            raw_gradient(base, at.x),
            raw_gradient(base, at.y),
            raw_gradient(base, at.z),
            raw_gradient(base, at.w),
        );
        let g = staged_quad(raw);
        sums += select(vec4f(), g * g, inside);
    }
    return sums;
}

fn keep_sum(block: FactorBlock, at: u32, sum: f32, count: u32, o: Options) {
    if block.row_factors == NONE {
        side[at] = sum;
    } else {
        blend_mean(at, sum, count, o);
    }
}

const LANES = vec4(0u, 1u, 2u, 3u);

fn sum_columns(block: FactorBlock, first: u32, o: Options) {
    let columns = first + LANES;
    let inside = columns < vec4(block.matrices * block.columns);
    let firsts = block.first + columns / block.columns * block.rows * block.stride
        + columns % block.columns;
    let sums = sums_of_squares(
        block.grad,
        firsts,
        select(vec4u(), vec4(block.rows), inside),
        block.stride,
    );
    for (var lane = 0; lane < 4; lane++) {
        if inside[lane] {
            keep_sum(block, block.column_sums + columns[lane], sums[lane], block.rows, o);
        }
    }
}

fn sum_row(block: FactorBlock, row: u32, o: Options) {
    let sums = sums_of_squares(
        block.grad,
        block.first + row * block.stride + LANES,
        (block.columns + 3u - LANES) / 4u,
        4u,
    );
    keep_sum(block, block.row_sums + row, (sums.x + sums.y) + (sums.z + sums.w), block.columns, o);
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
    let o = unpack_record(records[block.member]).options;
    // Columns first: their loads are side by side, and bring the block into the cache for the rows.
    for (
        var column = 4u * thread;
        column < block.matrices * block.columns;
        column += 4u * WORKGROUP_SIZE
    ) {
        sum_columns(block, column, o);
    }
    for (var row = thread; row < block.matrices * block.rows; row += WORKGROUP_SIZE) {
        sum_row(block, row, o);
    }
    storageBarrier();
    let whole_rows = select(block.matrices * block.rows, 0u, block.row_factors == NONE);
    for (var row = thread; row < whole_rows; row += WORKGROUP_SIZE) {
        let mean = sum_of(block.row_sums + row - row % block.rows, block.rows, 1u)
            / f32(block.rows);
        side[block.row_factors + row] = row_factor(side[block.row_sums + row], mean, o);
    }
}
