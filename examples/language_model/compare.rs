//! The low-precision experiment: the same runs in every preset, beside f32's.

use crate::common::layers::Layers;
use crate::common::progress::Progress;
use crate::run::{Formats, Run, Settings, Text};
use anyhow::Result;
use wgpu_optim::Gpu;

/// AdamW's rate is under its best for so short a run, since small updates are what rounding loses.
const RULES: [(&str, f64); 2] = [("adamw", 3e-3), ("momentum", 0.1)];
const SEEDS: [u32; 3] = [0, 1, 2];

/// Prints a Markdown table with a row for each rule and format. Runs with one seed share their
/// starting weights and batches, so each is compared with the f32 run of that seed.
pub async fn compare(gpu: &Gpu, text: &Text, settings: &Settings) -> Result<()> {
    let runs = RULES.len() * Formats::all().count() * SEEDS.len();
    let progress = Progress::new(settings.steps.saturating_mul(runs as u64))?;
    progress.print("| Rule | Formats | Held-out loss | Over f32's | By seed |")?;
    progress.print("|---|---|--:|--:|---|")?;
    for (rule, lr) in RULES {
        let mut exact = None;
        for Formats { name, dtype, storage } in Formats::all() {
            let layers = Layers::new(gpu, dtype)?;
            let mut losses = Vec::new();
            for seed in SEEDS {
                let settings =
                    Settings { rule: rule.into(), lr: Some(lr), storage, seed, ..*settings };
                let mut run = Run::new(&layers, text, &settings)?;
                run.train(settings.steps, |count| progress.advance(count)).await?;
                losses.push(run.held_out_loss().await?);
            }
            let exact = exact.get_or_insert_with(|| losses.clone());
            let by_seed: Vec<_> =
                losses.iter().zip(&*exact).map(|(&loss, &exact)| excess(loss, exact)).collect();
            let (loss, by_seed) = (mean(&losses), by_seed.join(", "));
            let over = excess(loss, mean(exact));
            progress.print(format_args!("| {rule} | {name} | {loss:.4} | {over} | {by_seed} |"))?;
        }
    }
    Ok(())
}

fn excess(loss: f64, exact: f64) -> String {
    format!("{:+.2}%", 100.0 * (loss / exact - 1.0))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
