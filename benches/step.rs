//! The workloads of `wgpu-optim bench`, each beside its floor: `cargo bench --bench step -- adamw`.

use criterion::{Criterion, Throughput};
use pollster::block_on;
use std::cell::LazyCell;
use std::cell::RefCell;
use wgpu_optim::harness::{Bench, Workload};
use wgpu_optim::{Gpu, Preset, rules};

fn workloads() -> wgpu_optim::Result<Vec<(String, Workload)>> {
    let bare = |rule, shapes: &str| {
        Ok::<_, wgpu_optim::Error>(Workload { bare: true, ..Workload::new(rule, shapes.parse()?)? })
    };
    let mut all = Vec::new();
    for (rule, _) in rules::all() {
        all.push((format!("{rule}/gpt2-mini"), bare(rule, "gpt2-mini")?));
    }
    for shapes in ["10", "1000x1024", "crumbs", "16777216", "gpt2"] {
        all.push((format!("adamw/{shapes}"), bare("adamw", shapes)?));
    }
    let adamw = bare("adamw", "gpt2-mini")?;
    all.extend(
        Preset::ALL[1..].iter().map(|&preset| {
            (format!("adamw/{}", preset.name()), Workload { preset, ..adamw.clone() })
        }),
    );
    all.push((
        "adamw/clipped".into(),
        Workload { bare: false, loss_scale: Some(1024.0), clip_norm: Some(1.0), ..adamw },
    ));
    Ok(all)
}

fn main() -> wgpu_optim::Result<()> {
    let gpu = Gpu::open_blocking()?;
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for (name, workload) in workloads()? {
        // Lazy, so that a workload that is filtered out allocates nothing.
        let bench = LazyCell::new(|| RefCell::new(block_on(Bench::new(&gpu, &workload)).unwrap()));
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(workload.shapes.params()));
        group.bench_function("step", |timer| {
            let mut bench = bench.borrow_mut();
            timer.iter_custom(|count| block_on(bench.time_steps(count)).unwrap());
        });
        group.bench_function("floor", |timer| {
            let bench = bench.borrow();
            timer.iter_custom(|count| block_on(bench.time_floor(count)).unwrap());
        });
        group.finish();
    }
    criterion.final_summary();
    Ok(())
}
