use crate::{print, progress};
use std::time::Duration;
use wgpu_optim::Gpu;
use wgpu_optim::harness::{LbfgsBench, LbfgsTiming};
use wgpu_optim::newton::Lbfgs;

fn describe(timing: &LbfgsTiming) -> String {
    let LbfgsTiming { adapter, work, iteration_ms, floor_ms, .. } = timing;
    let lines = [
        format!("adapter: {adapter}"),
        format!("L-BFGS: {} unknowns, {} pairs", work.unknowns, work.pairs),
        format!("iteration ms  {iteration_ms:.3}"),
        format!("floor ms      {floor_ms:.3}"),
        format!("ratio         {:.2}", iteration_ms / floor_ms),
        format!(
            "moved         {:.1} MB, {:.1}% of the two-loop recursion's",
            work.bytes_moved / 1e6,
            100.0 * work.bytes_moved / work.textbook_bytes
        ),
        format!("held          {} vectors", work.vectors_held),
        format!("dispatches    {:.1}", work.dispatches),
        format!("evaluations   {:.1}", work.evaluations),
    ];
    lines.join("\n")
}

pub async fn bench(
    unknowns: usize,
    pairs: u32,
    budget: Duration,
    json: bool,
) -> anyhow::Result<()> {
    let gpu = Gpu::open().await?;
    let bar = progress(1)?;
    bar.set_message("L-BFGS");
    let timing = LbfgsBench::new(&gpu, unknowns, Lbfgs { pairs }).await?.measure(budget).await?;
    Ok(print(&bar, if json { serde_json::to_string(&timing)? } else { describe(&timing) })?)
}
