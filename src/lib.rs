//! The optimizer step of a GPU training loop, on wgpu.
//!
//! Describe where your parameters and gradients lie with [`Tensor`]s, or let an [`Arena`] allocate
//! them. Choose a rule from [`rules`] and the rest of the step in a [`Recipe`]. An [`Optimizer`] then
//! records each step into your own command encoder; its page has a whole example.
//!
//! | Module | Holds |
//! |---|---|
//! | [`rules`] | The update rules, and the door for your own |
//! | [`mod@reference`] | Their twins in f64, to check a loop against |
//! | [`newton`] | Newton, Newton-CG and L-BFGS, which drive the loop themselves |
//! | [`codec`] | The 16-bit and 8-bit codings, on the CPU |
//!
//! | Cargo feature | Effect |
//! |---|---|
//! | `wgpu-30` (default), `wgpu-31` | The wgpu release to build against, re-exported as [`wgpu`] |
//! | `backends` | wgpu's default backends, and `Gpu::open` |
//! | `harness` | Validation, benchmarks and trace replay |
//! | `cli` | The `wgpu-optim` command |
//!
//! Structs of options may gain fields, so end their literals with `..Default::default()`. The module
//! `harness` serves the command and the web page, and may change in any release.

#![warn(missing_docs)]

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

pub use checkpoint::{Contents, Loaded, saved_shapes};
pub use device::{Arena, Gpu, Readback};
pub use error::{Error, Result};
pub use format::{Dtype, Preset, Quantity, Rounding, StateFormat, Storage, codec};
pub use optimizer::{Footprint, MAX_TENSORS, Optimizer, Statistics, TensorState, Weights};
pub use plan::Tuning;
pub use recipe::{DEFAULT_GROUP, LossScale, Recipe, Stages};
pub use schedule::{Plateau, Schedule};
pub use tensor::{NEW_ROW, RESET_STATE, Rows, Tensor, View};

/// The manual's code runs as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/guide.md")]
    struct Guide;
    #[doc = include_str!("../docs/rows.md")]
    struct Rows;
    #[doc = include_str!("../docs/formats.md")]
    struct Formats;
}
