//! What the examples and the web page share: a small network in WGSL, its data, and a plot.

// Each program uses only part of this.
#![allow(dead_code)]

pub mod digits;
pub mod layers;
pub mod model;
pub mod plot;
#[cfg(not(target_arch = "wasm32"))]
pub mod progress;
pub mod recipes;
pub mod trainer;
