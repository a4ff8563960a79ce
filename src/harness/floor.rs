//! A kernel that only moves as many bytes as a step does.

use crate::device::{Access, Dispatch, Slice, WORKING};
use crate::plan::{Limits, cut};
use crate::{Gpu, Result};

/// The dispatches that read and write about this many bytes, through flat buffers of random data.
pub(crate) fn floor(gpu: &Gpu, read: u64, written: u64) -> Result<Vec<Dispatch>> {
    let threads = written.div_ceil(3 * 16).max(1);
    let streams = read.saturating_sub(written) as f64 / written.max(1) as f64 * 3.0;
    // A share of a stream that is only rounding error must not cost a branch.
    let whole = (streams + 1e-4).floor() as u64;
    let tail = (streams - whole as f64).max(0.0);
    let loads: String =
        (0..whole).map(|stream| format!(" ^ only_read[{stream}u * streams.len + at]")).collect();
    let source = format!(
        "{}{}const WHOLE_STREAMS = {whole}u;\nconst HAS_TAIL = {};\nfn whole_streams(at: u32) -> vec4u {{ return vec4(1u){loads}; }}",
        include_str!("../../shaders/lib/grid.wgsl"),
        include_str!("../../shaders/kernels/floor.wgsl"),
        tail > 1e-4,
    );
    let kernel = gpu.kernel(
        "floor",
        &source,
        &[Access::Uniform, Access::Read, Access::Write, Access::Write, Access::Write],
    )?;

    let mut noise = vec![0; (16 * threads).min(4 << 20) as usize];
    fastrand::Rng::with_seed(0).fill(&mut noise);
    let random = |vectors: u64| {
        let buffer = gpu.allocate("the floor's data", 16 * vectors, WORKING)?;
        for bytes in cut(0..16 * vectors, noise.len() as u64) {
            gpu.write_bytes(&buffer, bytes.start, &noise[..(bytes.end - bytes.start) as usize])?;
        }
        Ok::<_, crate::Error>(Slice::from(&buffer))
    };
    let most_threads =
        Limits::from(gpu.limits()).own_buffer() / 16 / (whole + u64::from(tail > 0.0)).max(1);
    cut(0..threads, most_threads)
        .map(|part| {
            let len = part.end - part.start;
            let tail_len = (tail * len as f64) as u64;
            let bindings = [
                gpu.uniform(&[len as u32, tail_len as u32])?,
                random(whole * len + tail_len)?,
                random(len)?,
                random(len)?,
                random(len)?,
            ];
            gpu.dispatch(&kernel, &bindings, len.div_ceil(256))
        })
        .collect()
}
