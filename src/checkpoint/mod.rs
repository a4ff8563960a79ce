//! Checkpoints: one safetensors file, laid out as `docs/checkpoints.md` describes.

mod convert;
mod file;
mod load;
mod save;

#[cfg(feature = "harness")]
pub(crate) use file::TensorFile;
pub use load::saved_shapes;

use crate::Stages;
use crate::rules::Options;
use crate::schedule::Position;
use serde::{Deserialize, Serialize};

/// The format that this release writes. It reads this one and every earlier one.
const VERSION: u32 = 1;
/// The safetensors metadata key that holds the [`Manifest`].
const MANIFEST_KEY: &str = "wgpu-optim";
const STEP: &str = "step";
/// Elements that are converted or copied at a time, which bounds the host memory used.
const CHUNK: u64 = 1 << 20;

/// What a checkpoint holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contents {
    /// Everything that the optimizer keeps. The model is saved elsewhere.
    State,
    /// The parameters too. Their buffers need the `COPY_SRC` usage, and `COPY_DST` to load.
    StateAndParameters,
}

/// What loading found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loaded {
    /// Whether the parameters were in the file, and so were loaded.
    pub contents: Contents,
    /// How many steps were recorded before saving: the step to go on from.
    pub schedule_step: u64,
}

/// Everything that is not a tensor. A file from another program may leave out all that is optional.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    version: u32,
    groups: Vec<SavedGroup>,
    stages: Option<Stages>,
    schedule: Option<Position>,
    lr_factor: Option<f64>,
    seed: Option<u32>,
    progress: Option<Progress>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedGroup {
    name: String,
    rule: String,
    #[serde(default)]
    options: Options,
    #[serde(default)]
    tensors: Vec<String>,
}

/// What the GPU remembers from step to step.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Progress {
    applied_steps: u32,
    skipped_steps: u32,
    skips_in_a_row: u32,
    bad_tensor: Option<String>,
    loss_scale: f32,
    growth_count: u32,
}

/// The name in the file of one of a tensor's arrays. An array's name has no slash.
fn key(array: &str, tensor: &str) -> String {
    format!("{array}/{tensor}")
}

/// 8-bit state has names of its own, so that no reader takes its codes for its values.
fn codes_key(array: &str, tensor: &str) -> String {
    format!("{array}.codes/{tensor}")
}

fn scale_key(array: &str, tensor: &str) -> String {
    format!("{array}.scale/{tensor}")
}

/// Says which file an error is about.
#[cfg(not(target_arch = "wasm32"))]
fn at_path(path: &std::path::Path, error: std::io::Error) -> crate::Error {
    std::io::Error::new(error.kind(), format!("{}: {error}", path.display())).into()
}
