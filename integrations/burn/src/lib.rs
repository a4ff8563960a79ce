//! [`wgpu_optim`]'s fused optimizer step for Burn modules. It runs on Burn's own device and buffers,
//! and copies nothing through the host.
//!
//! Start with [`FusedOptimizer`] for a loop of your own, or with [`optimize`] for Burn's `Learner`.

#![warn(missing_docs)]

mod blocks;
mod error;
mod fusion;
mod learner;
mod members;
mod memory;
mod optimizer;
mod placement;
mod rates;

pub use error::{Error, Result};
pub use learner::{SharedOptimizer, optimize};
pub use optimizer::FusedOptimizer;
pub use wgpu_optim::{self, Preset, Recipe, Weights, rules};
