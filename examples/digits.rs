//! Learns handwritten digits, with the forward pass, the backward pass and the optimizer all on the
//! GPU. The training loop is in `common/trainer.rs`.

mod common;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use common::digits::{Run, Settings, Standing, loss_plot};
use common::layers::Layers;
use common::progress::Progress;
use std::path::{Path, PathBuf};
use wgpu_optim::{Contents, Gpu, Preset, rules};

/// Trains a small network on 1,437 handwritten digits, and tests it on 360 others.
#[derive(Parser)]
struct Arguments {
    /// The update rule, such as sgd, momentum, adamw, lion or muon.
    #[arg(long, default_value_t = Settings::default().rule)]
    rule: String,
    /// The peak learning rate. By default, one that suits the rule and the batch size.
    #[arg(long, allow_negative_numbers = true)]
    lr: Option<f64>,
    /// Digits in a step: a number, or `full` for all of them.
    #[arg(long, default_value = "32")]
    batch: String,
    /// Passes over the digits. With full batches, the default is 300.
    #[arg(long, default_value_t = Settings::default().epochs, default_value_if("batch", "full", "300"))]
    epochs: u32,
    /// f32, state8, bf16, compact or compact24.
    #[arg(long, default_value = "f32")]
    formats: Preset,
    /// Saves the run here after each epoch, and goes on from it if it exists.
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Stops after this epoch, as if interrupted.
    #[arg(long, value_name = "EPOCH", requires = "checkpoint")]
    stop_after: Option<u32>,
    /// Trains with every rule, and plots their losses to this SVG file.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["rule", "lr", "checkpoint"])]
    plot: Option<PathBuf>,
}

fn describe(Standing { training, held_out, .. }: Standing) -> String {
    format!("loss {:.4}  held-out accuracy {:.1}%", training.loss, 100.0 * held_out.accuracy)
}

async fn train(layers: &Layers, settings: &Settings, arguments: &Arguments) -> Result<()> {
    let mut run = Run::new(layers, settings)?;
    let last_epoch = arguments.stop_after.unwrap_or(u32::MAX).min(settings.epochs);
    let progress = Progress::new(last_epoch.into())?;
    if let Some(path) = arguments.checkpoint.as_ref().filter(|path| path.exists()) {
        let loaded = run.trainer.optimizer.load(path)?;
        ensure!(
            loaded.schedule_step.is_multiple_of(run.steps_per_epoch()),
            "{} was saved with another batch size; use that one, or another file",
            path.display()
        );
        progress.advance(run.epoch().into());
        progress.print(format_args!("resumed after epoch {}", run.epoch()))?;
    }
    while run.epoch() < last_epoch {
        let standing = run.train_epoch().await?;
        if let Some(path) = &arguments.checkpoint {
            run.trainer.optimizer.save(path, Contents::StateAndParameters)?;
        }
        progress.advance(1);
        if standing.epoch.is_multiple_of(settings.epochs.div_ceil(10)) {
            progress.print(format_args!("epoch {:>3}  {}", standing.epoch, describe(standing)))?;
        }
    }
    let statistics = run.trainer.optimizer.statistics()?.await?;
    let (applied, skipped) = (statistics.applied_steps, statistics.skipped_steps);
    let end = describe(run.standing().await?);
    Ok(progress
        .print(format_args!("{}, {applied} steps, {skipped} skipped: {end}", settings.rule))?)
}

async fn plot_every_rule(layers: &Layers, settings: &Settings, path: &Path) -> Result<()> {
    let (rules, mut runs) = (rules::all(), Vec::new());
    let progress = Progress::new(rules.len() as u64)?;
    for (name, _) in rules {
        progress.advance(1);
        let mut run = match Run::new(layers, &Settings { rule: name.into(), ..settings.clone() }) {
            Err(error)
                if matches!(
                    error.downcast_ref(),
                    Some(wgpu_optim::Error::UnsuitableFormat { .. })
                ) =>
            {
                progress.print(format_args!("{name:<20} {error}"))?;
                continue;
            }
            run => run?,
        };
        let mut standings = vec![run.standing().await?];
        while run.epoch() < settings.epochs {
            standings.push(run.train_epoch().await?);
        }
        progress.print(format_args!("{name:<20} {}", describe(standings[standings.len() - 1])))?;
        runs.push((name.to_owned(), standings));
        std::fs::write(path, loss_plot(&runs))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let batch = match arguments.batch.as_str() {
        "full" => None,
        size => Some(
            size.parse().with_context(|| format!("--batch is {size:?}; use a number or `full`"))?,
        ),
    };
    let Arguments { lr, epochs, formats: preset, .. } = arguments;
    let settings = Settings { rule: arguments.rule.clone(), lr, batch, epochs, preset };
    let gpu = Gpu::open_blocking()?;
    println!("adapter: {}", gpu.describe());
    let layers = Layers::new(&gpu, preset.dtype())?;
    match &arguments.plot {
        Some(path) => pollster::block_on(plot_every_rule(&layers, &settings, path)),
        None => pollster::block_on(train(&layers, &settings, &arguments)),
    }
}
