// A blocked factorization H + damping I = L D Lᵀ, without pivoting, one panel of columns at a time.
//
// The matrix is stored by columns and padded with the identity to whole panels. Below it lies one
// more panel of rows, the first of which is -g: factoring then does the forward substitution too.
// No thread loops more than about a thousand times, whatever the size.

const PANEL = 32u;

struct Shape {
    unknowns: u32,
    // With padding.
    columns: u32,
    // The first column of this dispatch's panel.
    first: u32,
    // Where the Hessian starts in its binding.
    first_word: u32,
}

struct Column {
    // The column's part of the Hessian's squared Frobenius norm.
    squares: f32,
    diagonal: f32,
}

struct Status {
    failed: u32,
    spare: u32,
    columns: array<Column>,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(0) @binding(3) var<storage, read_write> status: Status;
// The gradient on the way in, and the direction on the way out.
@group(0) @binding(4) var<storage, read_write> vector: array<f32>;

fn cell(row: u32, column: u32) -> u32 {
    return column * (shape.columns + PANEL) + row;
}
