//! The structs of `shaders/abi.wgsl`, where their fields are explained.

use bytemuck::{Pod, Zeroable};

pub const NONE: u32 = u32::MAX;
pub const RESTS: u32 = 1 << 31;
/// Words before the column rates in a tensor's side storage.
pub const SIDE_RATES: u64 = 8;

/// Declares structs, and for the layout test lists their fields' offsets.
macro_rules! shared_structs {
    ($($name:ident { $($field:ident: $type:ty,)* } $(+ $padding:literal)?)*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
            pub struct $name {
                $(pub $field: $type,)*
                $(pub padding: [u32; $padding],)?
            }
        )*

        /// Each struct's name, size, and fields with their offsets.
        #[cfg(test)]
        pub const LAYOUTS: &[(&str, usize, &[(&str, usize)])] = &[
            $((stringify!($name), size_of::<$name>(), &[$((stringify!($field), std::mem::offset_of!($name, $field))),*])),*
        ];
    };
}

shared_structs! {

    Member {
        group: u32,
        index: u32,
        noise_key: u32,
        rows: f32,
        columns: f32,
        first_partial: u32,
        partial_count: u32,
    }
    Counter {
        step: u32,
        scalars: [f32; crate::rules::MOST_SCALARS],
    }
    Request {
        is_step: u32,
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
    Control {
        loss_scale: f32,
        applies: u32,
        early_factor: f32,
        limit: f32,
        late_factor: f32,
        average_share: f32,
        weights: u32,
        previous_weights: u32,
        squares: [f32; 4],
        unscale: f32,
        clip_factor: f32,
        applied_steps: u32,
        skipped_steps: u32,
        skips_in_a_row: u32,
        growth_count: u32,
        bad_tensor: u32,
        alarm: u32,
        alarm_run: u32,
    } + 3
    RowPick {
        is_list: u32,
        entries: u32,
        entry_count: u32,
        count: u32,
        rows: u32,
        bits: u32,
    }
    RowMove {
        sources: u32,
        row_words: u32,
        old_rows: u32,
        moves_reset_rows: u32,
        old: u32,
        old_first: u32,
        old_len: u32,
        fresh: u32,
        fresh_first: u32,
        fresh_len: u32,
    }
    FactorBlock {
        grad: u32,
        first: u32,
        matrices: u32,
        rows: u32,
        columns: u32,
        stride: u32,
        row_sums: u32,
        column_sums: u32,
        row_factors: u32,
        member: u32,
    }
    FactorFold {
        member: u32,
        first: u32,
        rows: u32,
        columns: u32,
        matrices: u32,
        row_parts: u32,
        column_parts: u32,
        row_sums: u32,
        column_sums: u32,
        row_means: u32,
        column_means: u32,
        row_factors: u32,
    }
    MatrixBatch {
        member: u32,
        matrices: u32,
        side: u32,
        side_stride: u32,
        long: u32,
        short: u32,
    }
}

/// The sum that `shaders/lib/squares.wgsl` keeps in three parts. The fourth counts bad values.
pub fn sum_of_squares([small, middle, large, bad]: [f32; 4]) -> f64 {
    if bad > 0.0 {
        return f64::NAN;
    }
    f64::from(small) * 2f64.powi(-168) + f64::from(middle) + f64::from(large) * 2f64.powi(168)
}
