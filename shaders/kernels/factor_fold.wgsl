// Blends the blocks' sums into the running row and column means, or, when SCALES_ROWS, divides each
// row's mean by its matrix's. A thread takes one row or column.

fn fold(job: FactorFold, index: u32, o: Options) {
    let rows = job.matrices * job.rows;
    let columns = job.matrices * job.columns;
    if index < rows {
        let sum = sum_of(job.row_sums + index, job.row_parts, rows);
        blend_mean(job.row_means + index, sum, job.columns, o);
    } else if index - rows < columns {
        let column = index - rows;
        let sum = sum_of(job.column_sums + column, job.column_parts, columns);
        blend_mean(job.column_means + column, sum, job.rows, o);
    }
}

// A matrix's row means and its column means have the same mean, so the shorter list serves.
fn matrix_mean(job: FactorFold, matrix: u32, first: u32, stride: u32) -> f32 {
    let len = min(job.rows, job.columns);
    let means = select(job.column_means, job.row_means, job.rows <= job.columns) + matrix * len;
    return sum_of(means + first, (len + stride - 1u - first) / stride, stride) / f32(len);
}

var<workgroup> shared_mean: f32;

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
    let job = tiles[index];
    let o = unpack_record(records[job.member]).options;
    if !SCALES_ROWS {
        fold(job, job.first + thread, o);
        return;
    }
    // The workgroup shares the sum for its first matrix, which is nearly always its only one.
    let first_matrix = job.first / job.rows;
    let sum = workgroup_sum(thread, vec4(matrix_mean(job, first_matrix, thread, WORKGROUP_SIZE)));
    if thread == 0u {
        shared_mean = sum.x;
    }
    workgroupBarrier();
    let row = job.first + thread;
    if row < job.matrices * job.rows {
        var mean = shared_mean;
        if row / job.rows != first_matrix {
            mean = matrix_mean(job, row / job.rows, 0u, 1u);
        }
        side[job.row_factors + row] = row_factor(side[job.row_means + row], mean, o);
    }
}
