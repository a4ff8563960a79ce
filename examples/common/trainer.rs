//! The training loop: where a model meets the optimizer.

use super::layers::{Dispatch, record};
use super::model::{EMBEDDING, Model, Pass};
use wgpu_optim::{DEFAULT_GROUP, Gpu, Optimizer, Recipe, Result, Rows, Weights, rules};

/// Sophia's curvature moves by this share towards a fresh estimate, once in so many steps.
const CURVATURE_SHARE: f32 = 0.1;
const CURVATURE_INTERVAL: u64 = 10;
const EVALUATED_AT_ONCE: usize = 512;

/// Labelled examples on the host.
#[derive(Clone, Default)]
pub struct Examples {
    /// One example after another. A word is a token, or the bits of an f32 feature.
    pub inputs: Vec<u32>,
    pub labels: Vec<u32>,
}

impl Examples {
    pub fn push(&mut self, input: impl IntoIterator<Item = u32>, label: u32) {
        self.inputs.extend(input);
        self.labels.push(label);
    }
}

/// How well a model does on some examples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    /// The mean cross-entropy, in nats.
    pub loss: f64,
    /// The share of examples whose label is the likeliest class.
    pub accuracy: f64,
}

/// Which rows of the embedding table a step updates.
#[derive(Clone, Copy, PartialEq)]
pub enum TableRows {
    All,
    InBatch,
}

pub struct Trainer {
    pub model: Model,
    pub optimizer: Optimizer,
    gpu: Gpu,
    training: Pass,
    evaluation: Pass,
    /// Empty, unless the rule is Sophia.
    curvature: Vec<Dispatch>,
}

impl Trainer {
    pub fn new(model: Model, recipe: &Recipe, batch: usize, rows: TableRows) -> Result<Self> {
        let gpu = model.layers.gpu.clone();
        let (training, evaluation) = (model.pass(batch)?, model.pass(EVALUATED_AT_ONCE)?);

        let mut tensors = model.arena.tensors();
        let table = tensors.iter_mut().find(|tensor| tensor.name() == EMBEDDING);
        if let Some(table) = table.filter(|_| rows == TableRows::InBatch) {
            // The batch's tokens are the list as they stand: a repeated row is updated once.
            let indices = training.inputs.clone();
            let count = gpu.words(&[indices.len as u32])?;
            *table = table.clone().with_rows(Rows::List { indices, count });
        }
        let optimizer = Optimizer::new(&gpu, recipe, tensors)?;

        let mut curvature = Vec::new();
        if optimizer.rule(DEFAULT_GROUP)?.downcast::<rules::Sophia>().is_some() {
            curvature.push(training.drawn_loss.clone());
            curvature.extend_from_slice(&training.backward);
            for tensor in optimizer.tensors() {
                let estimate = optimizer.input(tensor.name())?;
                curvature.push(model.layers.curvature(tensor, estimate, batch, CURVATURE_SHARE));
            }
        }
        Ok(Self { model, optimizer, gpu, training, evaluation, curvature })
    }

    /// Submits one step on a batch of the size given to `new`. It does not wait.
    pub fn step(&mut self, batch: &Examples) -> Result<()> {
        let pass = &self.training;
        self.gpu.write_words(&pass.inputs, &batch.inputs)?;
        self.gpu.write_words(&pass.labels, &batch.labels)?;
        let is_due = self.optimizer.schedule_step().is_multiple_of(CURVATURE_INTERVAL);
        let curvature = if is_due { &self.curvature[..] } else { &[] };

        let mut encoder = self.gpu.encoder();
        let forward = pass.forward.iter().chain(curvature).chain([&pass.loss]);
        record(&mut encoder, forward.chain(&pass.backward));
        self.optimizer.step(&mut encoder)?;
        self.gpu.submit(encoder)
    }

    /// Scores the model as it would be shipped, which for a schedule-free rule is not as it trains.
    pub async fn evaluate(&mut self, examples: &Examples) -> Result<Score> {
        self.use_weights(Weights::Evaluation)?;
        let (pass, mut readbacks) = (&self.evaluation, Vec::new());
        let inputs = examples.inputs.chunks(pass.inputs.len as usize);
        for (inputs, labels) in inputs.zip(examples.labels.chunks(EVALUATED_AT_ONCE)) {
            for (view, words) in [(&pass.inputs, inputs), (&pass.labels, labels)] {
                self.gpu.write_words(&view.slice(0..words.len() as u64), words)?;
            }
            let mut encoder = self.gpu.encoder();
            record(&mut encoder, pass.forward.iter().chain([&pass.loss]));
            self.gpu.submit(encoder)?;
            readbacks.push(self.gpu.read(&pass.scores.slice(0..2 * labels.len() as u64))?);
        }
        self.use_weights(Weights::Training)?;

        let (mut loss, mut right) = (0.0, 0.0);
        for readback in readbacks {
            for score in readback.await?.chunks(2) {
                loss += f64::from(score[0]);
                right += f64::from(score[1]);
            }
        }
        let count = examples.labels.len() as f64;
        Ok(Score { loss: loss / count, accuracy: right / count })
    }

    fn use_weights(&mut self, weights: Weights) -> Result<()> {
        let mut encoder = self.gpu.encoder();
        self.optimizer.use_weights(&mut encoder, weights)?;
        self.gpu.submit(encoder)
    }
}
