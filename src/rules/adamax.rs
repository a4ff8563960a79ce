use super::{Definition, Rule};
use crate::Quantity::{NonNegative, Signed};
use serde::{Deserialize, Serialize};

/// Adam with the infinity norm (Kingma and Ba, 2015).
///
/// ```text
/// m = β₁·m + (1 − β₁)·g
/// u = max(β₂·u, |g| + eps)
/// p −= lr·(m / (1 − β₁ᵗ)) / u
/// ```
///
/// State: `exp_avg`, `exp_inf`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adamax {
    /// The learning rate. Default `2e-3`.
    pub lr: f64,
    /// Decay rates of the first and second moments. Default `(0.9, 0.999)`.
    pub betas: (f64, f64),
    /// Added to the divisor, to keep it from zero. Default `1e-8`.
    pub eps: f64,
    /// Adds `weight_decay·p` to the gradient. Default `0.0`.
    pub weight_decay: f64,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Adamax {
    fn default() -> Self {
        Self { lr: 2e-3, betas: (0.9, 0.999), eps: 1e-8, weight_decay: 0.0, maximize: false }
    }
}

impl Rule for Adamax {
    fn define(&self) -> Definition {
        Definition::new("adamax", include_str!("../../shaders/rules/adamax.wgsl"), self.lr)
            .decay("beta1", self.betas.0)
            .decay("beta2", self.betas.1)
            .non_negative("eps", self.eps)
            .non_negative("weight_decay", self.weight_decay)
            .derived("first_factor")
            .derived("reach")
            .state("exp_avg", Signed)
            .state("exp_inf", NonNegative)
            .maximize(self.maximize)
    }
}
