// Factors the panel's square on the diagonal. One workgroup, with a thread for each row.

// A pivot that has lost all but this share of its diagonal entry is rounding error: 8 epsilons.
const SMALLEST_PIVOT = 9.536743e-7;

@group(0) @binding(2) var<storage, read_write> factors: array<f32>;

var<workgroup> square: array<array<f32, PANEL>, PANEL>;

@compute @workgroup_size(PANEL)
fn main(@builtin(local_invocation_index) row: u32) {
    for (var column = 0u; column <= row; column++) {
        square[column][row] = factors[cell(shape.first + row, shape.first + column)];
    }
    for (var column = 0u; column < PANEL; column++) {
        workgroupBarrier();
        if row > column {
            let multiplier = square[column][row] / square[column][column];
            for (var later = column + 1u; later <= row; later++) {
                square[later][row] -= multiplier * square[column][later];
            }
            factors[cell(shape.first + row, shape.first + column)] = multiplier;
        }
    }
    let index = shape.first + row;
    let pivot = square[row][row];
    factors[cell(index, index)] = pivot;
    let size = select(pivot, abs(pivot), controls.indefinite != 0u);
    if !is_finite(pivot) || size <= SMALLEST_PIVOT * abs(status.columns[index].diagonal) {
        status.failed = 1u;
    }
}
