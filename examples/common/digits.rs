//! Handwritten digits, and a run that learns them. `examples/data/README.md` credits the data.

use super::layers::Layers;
use super::model::{Architecture, Input, Model};
use super::plot::{Curve, Plot};
use super::recipes::recipe;
use super::trainer::{Examples, Score, TableRows, Trainer};
use anyhow::{Result, ensure};
use wgpu_optim::Preset;

pub const PIXELS: usize = 64;
pub const CLASSES: usize = 10;
const HIDDEN_WIDTH: usize = 64;

/// An image of 8 by 8 pixels, each from 0 to 1.
#[derive(Clone)]
pub struct Digit {
    pub pixels: [f32; PIXELS],
    pub label: u32,
}

#[derive(Clone, Default)]
pub struct Digits {
    pub training: Vec<Digit>,
    /// Every fifth row of the file, from the first.
    pub held_out: Vec<Digit>,
}

impl Digits {
    pub fn load() -> Self {
        let mut digits = Self::default();
        for (row, line) in include_str!("../data/digits.csv").lines().enumerate() {
            let numbers: Vec<u8> =
                line.split(',').map(|field| field.parse().expect("a small number")).collect();
            let pixels = std::array::from_fn(|pixel| f32::from(numbers[pixel]) / 16.0);
            let part = if row % 5 == 0 { &mut digits.held_out } else { &mut digits.training };
            part.push(Digit { pixels, label: numbers[PIXELS].into() });
        }
        digits
    }
}

fn examples<'a>(digits: impl IntoIterator<Item = &'a Digit>) -> Examples {
    let mut examples = Examples::default();
    for digit in digits {
        examples.push(digit.pixels.map(f32::to_bits), digit.label);
    }
    examples
}

#[derive(Clone)]
pub struct Settings {
    /// A name from `rules::all`.
    pub rule: String,
    /// `None` picks a rate that suits the rule.
    pub lr: Option<f64>,
    /// `None` is the whole training set.
    pub batch: Option<usize>,
    pub epochs: u32,
    /// It must have the layers' element type.
    pub preset: Preset,
}

impl Default for Settings {
    fn default() -> Self {
        Self { rule: "adamw".into(), lr: None, batch: Some(32), epochs: 30, preset: Preset::F32 }
    }
}

/// Where a run stands after some epochs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standing {
    pub epoch: u32,
    pub training: Score,
    pub held_out: Score,
}

pub struct Run {
    pub trainer: Trainer,
    digits: Digits,
    batch: usize,
}

impl Run {
    pub fn new(layers: &Layers, settings: &Settings) -> Result<Self> {
        let digits = Digits::load();
        let count = digits.training.len();
        let batch = settings.batch.unwrap_or(count);
        ensure!((1..=count).contains(&batch), "the batch size is {batch}; use 1 to {count}");
        ensure!(settings.epochs > 0, "the number of epochs is 0; use 1 or more");
        let steps = u64::from(settings.epochs) * (count / batch) as u64;
        let recipe = recipe(&settings.rule, settings.lr, batch, steps)?.storage(settings.preset);
        let architecture = Architecture {
            input: Input::Features(PIXELS),
            hidden: vec![HIDDEN_WIDTH],
            classes: CLASSES,
        };
        let model = Model::new(layers, architecture, 0)?;
        Ok(Self { trainer: Trainer::new(model, &recipe, batch, TableRows::All)?, digits, batch })
    }

    pub fn steps_per_epoch(&self) -> u64 {
        (self.digits.training.len() / self.batch) as u64
    }

    /// The epochs done. The optimizer counts the steps, so a checkpoint restores this too.
    pub fn epoch(&self) -> u32 {
        (self.trainer.optimizer.schedule_step() / self.steps_per_epoch()) as u32
    }

    /// Trains for one more epoch, in an order that depends only on its number.
    pub async fn train_epoch(&mut self) -> Result<Standing> {
        let mut order: Vec<_> = self.digits.training.iter().collect();
        fastrand::Rng::with_seed(self.epoch().into()).shuffle(&mut order);
        for batch in order.chunks_exact(self.batch) {
            self.trainer.step(&examples(batch.iter().copied()))?;
        }
        self.standing().await
    }

    pub async fn standing(&mut self) -> Result<Standing> {
        Ok(Standing {
            epoch: self.epoch(),
            training: self.trainer.evaluate(&examples(&self.digits.training)).await?,
            held_out: self.trainer.evaluate(&examples(&self.digits.held_out)).await?,
        })
    }
}

/// Plots each named run's training loss, labelled with its latest held-out accuracy.
pub fn loss_plot(runs: &[(String, Vec<Standing>)]) -> String {
    let curve = |(name, standings): &(String, Vec<Standing>)| {
        let accuracy = 100.0 * standings.last()?.held_out.accuracy;
        let points = standings.iter().map(|at| (at.epoch.into(), at.training.loss)).collect();
        Some(Curve { label: format!("{name} {accuracy:.1}%"), points })
    };
    let plot = Plot {
        title: "Digits: training loss, and accuracy on held-out rows",
        x_label: "epoch",
        y_label: "cross-entropy",
    };
    plot.svg(&runs.iter().filter_map(curve).collect::<Vec<_>>())
}
