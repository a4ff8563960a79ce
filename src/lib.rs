//! Fused optimizer steps for GPU training loops on wgpu.

#[cfg(not(any(feature = "wgpu-30", feature = "wgpu-31")))]
compile_error!("turn on the feature `wgpu-30` or `wgpu-31`");

/// The wgpu release that this crate was built against.
#[cfg(all(feature = "wgpu-30", not(feature = "wgpu-31")))]
pub use wgpu30 as wgpu;
/// The wgpu release that this crate was built against.
#[cfg(feature = "wgpu-31")]
pub use wgpu31 as wgpu;

#[cfg(all(feature = "wgpu-30", not(feature = "wgpu-31")))]
use naga30 as naga;
#[cfg(feature = "wgpu-31")]
use naga31 as naga;

mod checkpoint;
mod device;
mod error;
mod format;
#[cfg(feature = "harness")]
pub mod harness;
pub mod newton;
mod optimizer;
mod plan;
mod recipe;
pub mod reference;
pub mod rules;
mod schedule;
mod shader;
mod tensor;

pub use checkpoint::{Contents, Loaded};
pub use device::{Arena, Gpu, Readback};
pub use error::{Error, Result};
pub use format::{Dtype, Preset, Quantity, Rounding, StateFormat, Storage, codec};
pub use optimizer::{
    Footprint, MAX_TENSORS, NEW_ROW, Optimizer, RESET_STATE, Statistics, TensorState, Weights,
};
pub use plan::Tuning;
pub use recipe::{DEFAULT_GROUP, LossScale, Recipe, Stages};
pub use schedule::{Plateau, Schedule};
pub use tensor::{Rows, Tensor, View};
