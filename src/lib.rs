//! Fused optimizer steps for GPU training loops on wgpu.

#[cfg(not(any(feature = "wgpu-30", feature = "wgpu-31")))]
compile_error!("turn on the feature `wgpu-30` or `wgpu-31`");

/// The wgpu release that this crate was built against.
#[cfg(all(feature = "wgpu-30", not(feature = "wgpu-31")))]
pub use wgpu30 as wgpu;
/// The wgpu release that this crate was built against.
#[cfg(feature = "wgpu-31")]
pub use wgpu31 as wgpu;

mod device;
mod error;
mod format;
mod plan;
mod tensor;

pub use device::{Arena, Gpu, Readback};
pub use error::{Error, Result};
pub use format::{Dtype, Preset, Quantity, Rounding, StateFormat, Storage, codec};
pub use tensor::{Rows, Tensor, View};
