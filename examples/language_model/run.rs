//! A model that predicts a text's next byte from the few before it.

use crate::common::layers::Layers;
use crate::common::model::{Architecture, Input, Model};
use crate::common::recipes::recipe;
use crate::common::trainer::{Examples, TableRows, Trainer};
use anyhow::{Context, Result, ensure};
use std::io::Read;
use wgpu_optim::{Dtype, Preset, Rounding, Storage};

const CONTEXT: usize = 8;
const EMBEDDING_WIDTH: usize = 16;
const HIDDEN_WIDTH: usize = 128;
const MOST_BATCH: usize = 4096;
/// The held-out loss is the mean over at most this many bytes, evenly spread.
const MOST_EVALUATED: usize = 16384;
const LEAST_BYTES: usize = 1000;
const MOST_BYTES: u64 = 1 << 30;

/// Bytes in any encoding. The last tenth is held out.
pub struct Text {
    training: Vec<u8>,
    held_out: Examples,
}

impl Text {
    pub fn read(path: &std::path::Path) -> Result<Self> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| {
                // A pipe has no length, and is cut off at the limit instead.
                let len = file.metadata()?.len();
                if len > MOST_BYTES {
                    return Err(std::io::Error::other("it is over 1 GiB; use a part of it"));
                }
                file.take(MOST_BYTES).read_to_end(&mut bytes)
            })
            .with_context(|| format!("cannot read {}", path.display()))?;
        Self::new(bytes)
    }

    pub fn new(mut bytes: Vec<u8>) -> Result<Self> {
        let len = bytes.len();
        ensure!(len >= LEAST_BYTES, "the text has {len} bytes; use one of {LEAST_BYTES} or more");
        let rest = bytes.split_off(len - len / 10);
        let held_out =
            examples(rest.windows(CONTEXT + 1).step_by(rest.len().div_ceil(MOST_EVALUATED)));
        Ok(Self { training: bytes, held_out })
    }
}

/// Each window is a context and the byte that follows it.
fn examples<'a>(windows: impl Iterator<Item = &'a [u8]>) -> Examples {
    let mut examples = Examples::default();
    for window in windows {
        examples.push(window[..CONTEXT].iter().map(|&byte| byte.into()), window[CONTEXT].into());
    }
    examples
}

/// A preset, or the control of the low-precision experiment.
#[derive(Clone, Copy)]
pub struct Formats {
    pub name: &'static str,
    pub dtype: Dtype,
    pub storage: Storage,
}

impl Formats {
    /// f32 comes first.
    pub fn all() -> impl Iterator<Item = Self> {
        let of_preset = |preset: Preset| Self {
            name: preset.name(),
            dtype: preset.dtype(),
            storage: preset.into(),
        };
        // It loses every update under half a last place, so a useful experiment shows it as worse.
        let storage = Storage { rounding: Rounding::Nearest, ..Storage::default() };
        Preset::ALL.iter().copied().map(of_preset).chain([Self {
            name: "control",
            dtype: Dtype::Bf16,
            storage,
        }])
    }
}

impl std::str::FromStr for Formats {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::all().find(|formats| formats.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = Self::all().map(|formats| formats.name).collect();
            format!("use one of {}", names.join(", "))
        })
    }
}

#[derive(Clone)]
pub struct Settings {
    /// A name from `rules::all`.
    pub rule: String,
    /// `None` picks a rate that suits the rule.
    pub lr: Option<f64>,
    pub batch: usize,
    pub steps: u64,
    pub storage: Storage,
    pub table_rows: TableRows,
    /// Seeds the starting weights, the batches and stochastic rounding.
    pub seed: u32,
}

pub struct Run<'a> {
    pub trainer: Trainer,
    text: &'a Text,
    batch: usize,
    random: fastrand::Rng,
}

impl<'a> Run<'a> {
    pub fn new(layers: &Layers, text: &'a Text, settings: &Settings) -> Result<Self> {
        let &Settings { lr, batch, steps, storage, table_rows, seed, .. } = settings;
        ensure!(
            (1..=MOST_BATCH).contains(&batch),
            "the batch size is {batch}; use 1 to {MOST_BATCH}"
        );
        ensure!(steps > 0, "the number of steps is 0; use 1 or more");
        let recipe = recipe(&settings.rule, lr, batch, steps)?.storage(storage).seed(seed);
        let architecture = Architecture {
            input: Input::Tokens { context: CONTEXT, width: EMBEDDING_WIDTH },
            hidden: vec![HIDDEN_WIDTH],
            classes: 256,
        };
        let mut random = fastrand::Rng::with_seed(seed.into());
        let model = Model::new(layers, architecture, random.u64(..))?;
        Ok(Self { trainer: Trainer::new(model, &recipe, batch, table_rows)?, text, batch, random })
    }

    /// Takes `steps` more steps, and tells `on_steps` whenever some have run.
    pub async fn train(&mut self, steps: u64, on_steps: impl Fn(u64)) -> Result<()> {
        let (text, mut left) = (&self.text.training, steps);
        while left > 0 {
            // Waiting now and then keeps the queue short.
            let count = left.min(100);
            for _ in 0..count {
                let starts = (0..self.batch).map(|_| self.random.usize(..text.len() - CONTEXT));
                self.trainer.step(&examples(starts.map(|start| &text[start..=start + CONTEXT])))?;
            }
            self.trainer.model.layers.gpu.finished()?.await?;
            on_steps(count);
            left -= count;
        }
        Ok(())
    }

    /// In nats a byte.
    pub async fn held_out_loss(&mut self) -> Result<f64> {
        Ok(self.trainer.evaluate(&self.text.held_out).await?.loss)
    }
}
