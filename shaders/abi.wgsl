// The structs that the host and the kernels share. `src/shader/abi.rs` mirrors them.

// A tensor, as its family's kernels know it.
struct Member {
    // The place of its options in the family's table, plus RESTS while it takes no steps.
    group: u32,
    // Its place among all the optimizer's tensors.
    index: u32,
    noise_key: u32,
    rows: f32,
    columns: f32,
    first_partial: u32,
    partial_count: u32,
}

struct Counter {
    step: u32,
    scalars: array<f32, 3>,
}

// What the host asks of one step, or of one switch of weights.
struct Request {
    is_step: u32,
    // For a switch, the weights to put in place; NONE keeps those that are.
    weights: u32,
    lr_factor: f32,
    micro_batches: f32,
    clip_value: f32,
    clip_norm: f32,
    average_share: f32,
    max_skips: u32,
    growth_factor: f32,
    backoff_factor: f32,
    growth_interval: u32,
}

// What the GPU decides and remembers.
struct Control {
    // First, so that the caller can bind it.
    loss_scale: f32,
    applies: u32,
    // A gradient is used as clamp(g·early_factor, ±limit)·late_factor. Splitting the factor keeps
    // both parts normal numbers, whatever the norm.
    early_factor: f32,
    limit: f32,
    late_factor: f32,
    average_share: f32,
    weights: u32,
    previous_weights: u32,
    // The raw gradients' squares, and the factor that unscales them.
    squares: vec4f,
    unscale: f32,
    clip_factor: f32,
    applied_steps: u32,
    skipped_steps: u32,
    skips_in_a_row: u32,
    growth_count: u32,
    // The first tensor with a bad gradient in the latest skipped step.
    bad_tensor: u32,
    // The count of skipped steps, and the length of the run, when a run last reached the limit.
    alarm: u32,
    alarm_run: u32,
}

// A mask or list of rows. Places are word indices in their bindings.
struct RowPick {
    is_list: u32,
    entries: u32,
    entry_count: u32,
    count: u32,
    rows: u32,
    bits: u32,
}

// Some words of an array's new rows, and the old words that they may come from.
struct RowMove {
    sources: u32,
    row_words: u32,
    old_rows: u32,
    moves_reset_rows: u32,
    // For each side: the part's place in its binding, its first word in the array, and its length.
    old: u32,
    old_first: u32,
    old_len: u32,
    fresh: u32,
    fresh_first: u32,
    fresh_len: u32,
}

// A rectangle of one matrix, or several whole small matrices, and where its sums go.
struct FactorBlock {
    grad: u32,
    // The first element, counted from the word `grad`.
    first: u32,
    matrices: u32,
    rows: u32,
    columns: u32,
    // Elements from one row to the next.
    stride: u32,
    row_sums: u32,
    column_sums: u32,
    // Whole matrices need no fold: their sums go straight into the running means, and their rows'
    // factors go here. Otherwise NONE.
    row_factors: u32,
    member: u32,
}

// One workgroup's share of a factored tensor's rows and columns, from the `first` on.
struct FactorFold {
    member: u32,
    first: u32,
    rows: u32,
    columns: u32,
    matrices: u32,
    // How many blocks added to each row's sum, and to each column's.
    row_parts: u32,
    column_parts: u32,
    row_sums: u32,
    column_sums: u32,
    row_means: u32,
    column_means: u32,
    row_factors: u32,
}

// Matrices of one shape and group, whose side storage is evenly spaced.
struct MatrixBatch {
    // Any one of them, for their options.
    member: u32,
    matrices: u32,
    side: u32,
    side_stride: u32,
    // Their two sides, padded to whole tiles.
    long: u32,
    short: u32,
}

const NONE = 0xffffffffu;
const RESTS = 0x80000000u;

const TRAINING_WEIGHTS = 0u;
const EVALUATION_WEIGHTS = 1u;
const AVERAGE_WEIGHTS = 2u;

// The words that start a tensor's side storage. Its column rates follow them.
const SIDE_ROW_LEN = 0u;
const SIDE_ROWS = 1u;
const SIDE_COLUMNS = 2u;
// Where the row bits, the factors or the matrix begin.
const SIDE_BODY = 3u;
const SIDE_MEMBER = 4u;
const SIDE_RATES = 8u;
