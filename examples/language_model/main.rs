//! Trains a byte-level language model on a text file, with any rule and formats, all on the GPU.

#[path = "../common/mod.rs"]
mod common;
mod compare;
mod run;

use anyhow::Result;
use clap::Parser;
use common::layers::Layers;
use common::progress::Progress;
use common::trainer::TableRows;
use run::{Formats, Run, Settings, Text};
use wgpu_optim::Gpu;

/// Learns to predict each byte of a text from the eight before it. The last tenth is held out.
#[derive(Parser)]
struct Arguments {
    /// A text file of 1,000 bytes to 1 GiB, in any encoding.
    text: std::path::PathBuf,
    /// The update rule, such as sgd, momentum, adamw, lion or muon.
    #[arg(long, default_value = "adamw")]
    rule: String,
    /// The peak learning rate. By default, one that suits the rule and the batch size.
    #[arg(long, allow_negative_numbers = true)]
    lr: Option<f64>,
    /// f32, state8, bf16, compact, compact24, or control (bf16 parameters rounded to nearest).
    #[arg(long, default_value = "f32")]
    formats: Formats,
    /// Updates only the embedding rows of the bytes in each batch.
    #[arg(long)]
    sparse: bool,
    /// How many steps to take.
    #[arg(long, default_value_t = 2000)]
    steps: u64,
    /// Predictions in a step.
    #[arg(long, default_value_t = 32)]
    batch: usize,
    /// Seeds the starting weights, the batches and stochastic rounding.
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// Compares every preset and a control with f32, for AdamW and momentum, over three seeds.
    #[arg(long, conflicts_with_all = ["rule", "lr", "formats", "seed"])]
    compare: bool,
}

async fn train(layers: &Layers, text: &Text, settings: &Settings) -> Result<()> {
    let mut run = Run::new(layers, text, settings)?;
    let footprint = run.trainer.optimizer.footprint();
    let held = footprint.bytes_held as f64 / footprint.params as f64;
    println!("{} parameters, {held:.1} bytes held for each", footprint.params);
    let (progress, mut step) = (Progress::new(settings.steps)?, 0);
    while step < settings.steps {
        let count = settings.steps.div_ceil(5).min(settings.steps - step);
        run.train(count, |count| progress.advance(count)).await?;
        step += count;
        let loss = run.held_out_loss().await?;
        progress.print(format_args!("step {step:>6}  held-out loss {loss:.4} nats a byte"))?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let Arguments { text, rule, lr, formats, sparse, steps, batch, seed, compare } =
        Arguments::parse();
    let text = Text::read(&text)?;
    let table_rows = if sparse { TableRows::InBatch } else { TableRows::All };
    let settings = Settings { rule, lr, batch, steps, storage: formats.storage, table_rows, seed };
    let gpu = Gpu::open_blocking()?;
    println!("adapter: {}", gpu.describe());
    if compare {
        pollster::block_on(compare::compare(&gpu, &text, &settings))
    } else {
        pollster::block_on(train(&Layers::new(&gpu, formats.dtype)?, &text, &settings))
    }
}
