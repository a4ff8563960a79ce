//! An L-BFGS iteration on 4M unknowns with 10 pairs, and a kernel that only moves its bytes.

use criterion::{Criterion, SamplingMode, Throughput};
use pollster::block_on;
use wgpu_optim::harness::LbfgsBench;
use wgpu_optim::newton::Lbfgs;
use wgpu_optim::{Gpu, Result};

fn main() -> Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut bench = block_on(LbfgsBench::new(&Gpu::open_blocking()?, 4 << 20, Lbfgs::default()))?;
    let mut group = criterion.benchmark_group("lbfgs");
    group.sampling_mode(SamplingMode::Flat);
    group.throughput(Throughput::Elements(bench.work().unknowns));
    group.bench_function("iteration", |timer| {
        timer.iter_custom(|count| (0..count).map(|_| block_on(bench.iteration()).unwrap()).sum());
    });
    group.bench_function("floor", |timer| {
        timer.iter_custom(|count| (0..count).map(|_| block_on(bench.floor()).unwrap()).sum());
    });
    group.finish();
    criterion.final_summary();
    Ok(())
}
