use super::{Definition, Rule};
use crate::Quantity::{NonNegative, Signed};
use serde::{Deserialize, Serialize};

/// LAMB (You et al., 2020), with optax's arithmetic. `m` and `v` are [`Adam`](super::Adam)'s, and the
/// norms are over one tensor.
///
/// ```text
/// u = (m / (1 − β₁ᵗ)) / (√(v / (1 − β₂ᵗ)) + eps) + weight_decay·p
/// p −= lr·u·‖p‖ / ‖u‖         the ratio is 1 where either norm is 0
/// ```
///
/// State: `exp_avg`, `exp_avg_sq`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lamb {
    /// The learning rate. Default `1e-3`.
    pub lr: f64,
    /// Decay rates of the first and second moments. Default `(0.9, 0.999)`.
    pub betas: (f64, f64),
    /// Added to the divisor, to keep it from zero. Default `1e-6`.
    pub eps: f64,
    /// Adds `weight_decay·p` to the update before its norm is taken. Default `0.0`.
    pub weight_decay: f64,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Lamb {
    fn default() -> Self {
        Self { lr: 1e-3, betas: (0.9, 0.999), eps: 1e-6, weight_decay: 0.0, maximize: false }
    }
}

impl Rule for Lamb {
    fn define(&self) -> Definition {
        Definition::new("lamb", include_str!("../../shaders/rules/lamb.wgsl"), self.lr)
            .decay("beta1", self.betas.0)
            .decay("beta2", self.betas.1)
            .non_negative("eps", self.eps)
            .non_negative("weight_decay", self.weight_decay)
            .derived("first_factor")
            .derived("root_factor")
            .state("exp_avg", Signed)
            .state("exp_avg_sq", NonNegative)
            .with_norms_if(true)
            .maximize(self.maximize)
    }
}
