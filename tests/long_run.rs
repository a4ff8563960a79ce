//! Memory over a long run and a large checkpoint. A software driver's device memory is the process's
//! too, so this binary holds one test, and reads its resident size.
#![cfg(target_os = "linux")]

use wgpu_optim::rules::AdamW;
use wgpu_optim::{Arena, Contents, DEFAULT_GROUP, Gpu, Optimizer, Recipe, Schedule};

/// A line of the process's status, in MiB.
fn status(name: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(name)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

fn a_hundred_thousand_steps_leave_memory_flat(gpu: &Gpu) -> wgpu_optim::Result<()> {
    let recipe = Recipe::new(AdamW::default())
        .clip_norm(1.0)
        .ema(0.9)
        .schedule(Schedule::cosine(100_000, 0.0));
    let arena = Arena::new(gpu, [("w", [64])])?;
    let mut optimizer = Optimizer::new(gpu, &recipe, arena.tensors())?;
    let mut sizes = Vec::new();
    for step in 1..=100_000 {
        if step % 10 == 0 {
            optimizer.set_lr(DEFAULT_GROUP, 1.0 / f64::from(step))?;
            optimizer.rebind(arena.tensors())?;
        }
        let mut encoder = gpu.encoder();
        optimizer.step(&mut encoder)?;
        gpu.queue().submit([encoder.finish()]);
        if step % 100 == 0 {
            assert_eq!(optimizer.statistics()?.wait()?.applied_steps, step);
        }
        sizes.extend((step % 10_000 == 0).then(|| status("VmRSS")));
    }
    // One leaked 64-byte buffer a step would cost more than this.
    assert!(sizes[9] - sizes[1] < 4.0, "{sizes:?} MiB");
    Ok(())
}

fn a_checkpoint_is_streamed(gpu: &Gpu) -> wgpu_optim::Result<()> {
    let arena = Arena::new(gpu, [("a", [25_000_000]), ("b", [25_000_000])])?;
    let mut optimizer = Optimizer::new(gpu, &Recipe::new(AdamW::default()), arena.tensors())?;
    let mut encoder = gpu.encoder();
    optimizer.step(&mut encoder)?;
    gpu.submit(encoder)?;
    gpu.finished()?.wait()?;
    let (folder, before) = (tempfile::tempdir()?, status("VmHWM"));
    let path = folder.path().join("checkpoint");
    optimizer.save(&path, Contents::StateAndParameters)?;
    optimizer.load(&path)?;
    assert!(
        path.metadata()?.len() > 600_000_000 && status("VmHWM") - before < 256.0,
        "{before} MiB grew to {}",
        status("VmHWM")
    );
    Ok(())
}

#[test]
fn memory_stays_bounded() -> wgpu_optim::Result<()> {
    let gpu = Gpu::open_blocking()?;
    a_hundred_thousand_steps_leave_memory_flat(&gpu)?;
    a_checkpoint_is_streamed(&gpu)
}
