//! Trains a small Burn transformer with the fused optimizer, in a loop of its own or under `Learner`.

mod model;

use burn::lr_scheduler::cosine::CosineAnnealingLrSchedulerConfig;
use burn::optim::GradientsParams;
use burn::prelude::*;
use burn::train::metric::LossMetric;
use burn::train::{Learner, SupervisedTraining};
use clap::Parser;
use model::{Transformer, batches};
use std::path::PathBuf;
use wgpu_optim_burn::{FusedOptimizer, Recipe, Weights, rules::AdamW};

const LR: f64 = 1e-2;
const EPOCHS: usize = 4;
const STEPS_PER_EPOCH: usize = 50;

/// Trains a small Burn transformer with the fused optimizer.
#[derive(Parser)]
struct Arguments {
    /// Trains under Burn's `Learner`, which keeps its logs and checkpoints in this directory.
    #[arg(long, value_name = "DIRECTORY")]
    learner: Option<PathBuf>,
    /// Goes on from the learner's checkpoint of this epoch.
    #[arg(long, value_name = "EPOCH", requires = "learner")]
    resume: Option<usize>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Arguments::parse();
    let (device, setup) = Device::wgpu_options().init_with_setup()?;
    let device = device.autodiff();
    let mut model = Transformer::new(&device);

    let adamw = AdamW { lr: LR, weight_decay: 0.1, ..AdamW::default() };
    let recipe = Recipe::new(adamw)
        .group("no decay", |_path, shape| shape.len() < 2, AdamW { weight_decay: 0.0, ..adamw })
        .clip_norm(1.0)
        .ema(0.9);
    let mut optimizer = FusedOptimizer::new(&setup, &recipe, &model)?;
    let mut scheduler =
        CosineAnnealingLrSchedulerConfig::new(LR, EPOCHS * STEPS_PER_EPOCH).init()?;
    let (training, validation) = (batches(STEPS_PER_EPOCH, &device), batches(1, &device));

    if let Some(directory) = arguments.learner {
        let mut run = SupervisedTraining::new(directory, training, validation)
            .metrics((LossMetric::new(),))
            .with_default_checkpointers()
            .num_epochs(EPOCHS)
            .summary();
        if let Some(epoch) = arguments.resume {
            run = run.checkpoint(epoch);
        }
        let result = run.launch(Learner::new(model, optimizer.into(), scheduler));
        return result.error.map_or(Ok(()), |error| Err(error.into()));
    }

    for epoch in 1..=EPOCHS {
        for batch in training.iter() {
            let loss = model.forward(batch?).loss;
            let grads = GradientsParams::from_grads(loss.backward(), &model);
            model = optimizer.step(scheduler.step(), model, grads)?;
        }
        let averaged = optimizer.weights(&model, Weights::Average)?;
        let norm = optimizer.statistics()?.wait()?.grad_norm.unwrap_or(f64::NAN);
        for batch in validation.iter() {
            let loss: f32 = averaged.forward(batch?).loss.into_scalar();
            println!("epoch {epoch}: loss of the average {loss:.3}, gradient norm {norm:.3}");
        }
    }
    Ok(())
}
