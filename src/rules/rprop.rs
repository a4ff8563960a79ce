use super::{Definition, Rule};
use crate::Quantity::{RunningSum, Signed};
use serde::{Deserialize, Serialize};

/// Resilient backpropagation (Riedmiller and Braun, 1993), for full-batch gradients.
///
/// ```text
/// Δ grows by etas.1 where g keeps its sign, and shrinks by etas.0 where it flips
/// g = 0 where it flips
/// p −= Δ·sign(g)
/// ```
///
/// State: `prev` and `step_size`, which starts at `lr`. Later rates have no effect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rprop {
    /// The first step size. Default `1e-2`.
    pub lr: f64,
    /// The factors that shrink and grow a step size. Default `(0.5, 1.2)`.
    pub etas: (f64, f64),
    /// The least and the greatest step size. Default `(1e-6, 50.0)`.
    pub step_sizes: (f64, f64),
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Rprop {
    fn default() -> Self {
        Self { lr: 1e-2, etas: (0.5, 1.2), step_sizes: (1e-6, 50.0), maximize: false }
    }
}

impl Rule for Rprop {
    fn define(&self) -> Definition {
        let ((shrink, grow), (least, most)) = (self.etas, self.step_sizes);
        Definition::new("rprop", include_str!("../../shaders/rules/rprop.wgsl"), self.lr)
            .number("shrink", shrink)
            .number("grow", grow)
            .non_negative("least_step", least)
            .non_negative("most_step", most)
            .state("prev", Signed)
            .state("step_size", RunningSum)
            .with_start()
            .maximize(self.maximize)
            .require(
                0.0 < shrink && shrink < 1.0 && 1.0 < grow,
                "etas",
                "are out of order; use 0 < etas.0 < 1 < etas.1",
            )
            .require(least <= most, "step_sizes", "are out of order; put the smaller first")
    }
}
