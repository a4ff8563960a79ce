//! A small transformer that predicts the next byte, and what Burn's `Learner` needs of it.

use burn::data::dataloader::batcher::Batcher;
use burn::data::dataloader::{DataLoader, DataLoaderBuilder};
use burn::data::dataset::InMemDataset;
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::nn::attention::generate_autoregressive_mask;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::optim::{GradientsParams, ModuleOptimizer};
use burn::prelude::*;
use burn::train::{ClassificationOutput, InferenceStep, TrainOutput, TrainStep};
use std::sync::Arc;

/// The model learns to recite its own source.
const TEXT: &[u8] = include_bytes!("model.rs");
const TOKENS: usize = 128;
const CONTEXT: usize = 16;
const WIDTH: usize = 32;
const BATCH: usize = 8;

#[derive(Module, Debug)]
pub struct Transformer {
    tokens: Embedding,
    positions: Embedding,
    encoder: TransformerEncoder,
    head: Linear,
}

/// Rows of `CONTEXT + 1` bytes.
pub type Batch = Tensor<2, Int>;

impl Transformer {
    pub fn new(device: &Device) -> Self {
        let encoder = TransformerEncoderConfig::new(WIDTH, 2 * WIDTH, 2, 2);
        Self {
            tokens: EmbeddingConfig::new(TOKENS, WIDTH).init(device),
            positions: EmbeddingConfig::new(CONTEXT, WIDTH).init(device),
            encoder: encoder.with_dropout(0.0).with_norm_first(true).init(device),
            head: LinearConfig::new(WIDTH, TOKENS).init(device),
        }
    }

    pub fn forward(&self, batch: Batch) -> ClassificationOutput {
        let ([rows, _], device) = (batch.dims(), batch.device());
        let inputs = batch.clone().narrow(1, 0, CONTEXT);
        let targets = batch.narrow(1, 1, CONTEXT).flatten(0, 1);
        let embedded = self.tokens.forward(inputs) + self.positions.weight.val().unsqueeze();
        let mask = generate_autoregressive_mask(rows, CONTEXT, &device);
        let encoded = self.encoder.forward(TransformerEncoderInput::new(embedded).mask_attn(mask));
        let logits = self.head.forward(encoded).flatten(0, 1);
        let loss = CrossEntropyLossConfig::new().init(&device);
        ClassificationOutput::new(loss.forward(logits.clone(), targets.clone()), logits, targets)
    }
}

impl TrainStep for Transformer {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> TrainOutput<ClassificationOutput> {
        let output = self.forward(batch);
        TrainOutput::new(self, output.loss.backward(), output)
    }

    // The one addition to the model that the fused optimizer needs under a `Learner`.
    fn optimize(
        self,
        optim: &mut ModuleOptimizer,
        lr: ModuleLearningRate,
        grads: GradientsParams,
    ) -> Self {
        wgpu_optim_burn::optimize(self, optim, lr, grads)
    }
}

impl InferenceStep for Transformer {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> ClassificationOutput {
        self.forward(batch)
    }
}

struct Windows;

impl Batcher<usize, Batch> for Windows {
    fn batch(&self, starts: Vec<usize>, device: &Device) -> Batch {
        let bytes = starts.iter().flat_map(|&start| &TEXT[start..=start + CONTEXT]);
        let tokens: Vec<_> = bytes.map(|&byte| i32::from(byte) % TOKENS as i32).collect();
        Tensor::from_data(TensorData::new(tokens, [starts.len(), CONTEXT + 1]), device)
    }
}

/// `count` batches of windows from all over the text, the same in every run.
pub fn batches(count: usize, device: &Device) -> Arc<dyn DataLoader<Batch>> {
    let starts = (0..count * BATCH).map(|index| index * 7919 % (TEXT.len() - CONTEXT));
    let loader = DataLoaderBuilder::new(Windows).batch_size(BATCH).set_device(device.clone());
    loader.build(InMemDataset::new(starts.collect()))
}
