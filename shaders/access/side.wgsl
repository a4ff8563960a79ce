// Reads a tensor's side storage: column rates, factored variances and orthogonalized matrices.

fn side_values(at: vec4u) -> vec4f {
    return bitcast<vec4f>(vec4(side_word(at.x), side_word(at.y), side_word(at.z), side_word(at.w)));
}

// Side arrays are aligned and padded, so a whole run can always be read.
fn side_run(at: u32) -> Quads {
    return unpack_f32(load_side(at, RUN_LEN * 4u, RUN_LEN * 4u));
}

fn side_body() -> u32 {
    return tile.side + side_word(tile.side + SIDE_BODY);
}

// The rates repeat past the row's end, so a run may cross it.
fn column_rates(run: Run) -> Quads {
    let column = (tile.first + run.at) % side_word(tile.side + SIDE_ROW_LEN);
    let at = tile.side + SIDE_RATES + column + vec4(0u, 1u, 2u, 3u);
    return Quads(
        side_values(at),
        side_values(at + 4u),
        side_values(at + 8u),
        side_values(at + 12u),
    );
}

fn orthogonal_values(run: Run) -> Quads {
    return side_run(side_body() + tile.first + run.at);
}

// Where an element's row factor and column factor lie. The body starts with the two arrays' offsets.
struct Factors {
    by_row: u32,
    by_column: u32,
    rows: u32,
    columns: u32,
}

var<private> factors: Factors;

fn find_factors() {
    let body = side_body();
    factors = Factors(
        body + side_word(body),
        body + side_word(body + 1u),
        side_word(tile.side + SIDE_ROWS),
        side_word(tile.side + SIDE_COLUMNS),
    );
}

fn factor_places(element: u32) -> vec2u {
    let row = element / factors.columns;
    let column = element - row * factors.columns;
    let matrix = select(0u, row / factors.rows, STACKED);
    return vec2(factors.by_row + row, factors.by_column + matrix * factors.columns + column);
}

fn factored_element(element: u32) -> f32 {
    let at = factor_places(min(element, tile.first + tile.len - 1u));
    return bitcast<f32>(side_word(at.x)) * bitcast<f32>(side_word(at.y));
}

fn factored_quad(first: u32) -> vec4f {
    return vec4(
        factored_element(first),
        factored_element(first + 1u),
        factored_element(first + 2u),
        factored_element(first + 3u),
    );
}

fn factored_values(run: Run) -> Quads {
    let first = tile.first + run.at;
    if ROWS_HOLD_WHOLE_RUNS {
        let at = factor_places(first);
        return bitcast<f32>(side_word(at.x)) * side_run(at.y);
    }
    return Quads(
        factored_quad(first),
        factored_quad(first + 4u),
        factored_quad(first + 8u),
        factored_quad(first + 12u),
    );
}

// Writing

fn keep_for_orthogonalizing(run: Run, values: Quads) {
    store_side(side_body() + tile.first + run.at, RUN_LEN * 4u, RUN_LEN * 4u, nearest_f32(values));
}
