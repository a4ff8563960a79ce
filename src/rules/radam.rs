use super::{Definition, Rule};
use crate::Quantity::{NonNegative, Signed};
use serde::{Deserialize, Serialize};

/// Rectified Adam (Liu et al., 2020). `m` and `v` are [`Adam`](super::Adam)'s.
///
/// ```text
/// ρ∞ = 2 / (1 − β₂) − 1       ρ = ρ∞ − 2t·β₂ᵗ / (1 − β₂ᵗ)
/// r = √((ρ − 4)(ρ − 2)ρ∞ / ((ρ∞ − 4)(ρ∞ − 2)ρ))
/// p −= lr·m / (1 − β₁ᵗ)       times r·√(1 − β₂ᵗ) / (√v + eps) once ρ > 5
/// ```
///
/// State: `exp_avg`, `exp_avg_sq`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RAdam {
    /// The learning rate. Default `1e-3`.
    pub lr: f64,
    /// Decay rates of the first and second moments. Default `(0.9, 0.999)`.
    pub betas: (f64, f64),
    /// Added to the divisor, to keep it from zero. Default `1e-8`.
    pub eps: f64,
    /// Adds `weight_decay·p` to the gradient, unless the decay is decoupled. Default `0.0`.
    pub weight_decay: f64,
    /// Subtracts `lr·weight_decay·p` from the parameter instead.
    pub decoupled_weight_decay: bool,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for RAdam {
    fn default() -> Self {
        Self {
            lr: 1e-3,
            betas: (0.9, 0.999),
            eps: 1e-8,
            weight_decay: 0.0,
            decoupled_weight_decay: false,
            maximize: false,
        }
    }
}

impl Rule for RAdam {
    fn define(&self) -> Definition {
        let rho_infinity = 2.0 / (1.0 - self.betas.1) - 1.0;
        Definition::new("radam", include_str!("../../shaders/rules/radam.wgsl"), self.lr)
            .decay("beta1", self.betas.0)
            .decay("beta2", self.betas.1)
            .non_negative("eps", self.eps)
            .non_negative("weight_decay", self.weight_decay)
            .number("rho_infinity", rho_infinity)
            .number("rho_offset", rho_infinity + 2.0 / super::definition::decay_ln(self.betas.1))
            .derived("first_factor")
            .derived("rectifier")
            .switch("DECOUPLED_WEIGHT_DECAY", self.decoupled_weight_decay)
            .state("exp_avg", Signed)
            .state("exp_avg_sq", NonNegative)
            .maximize(self.maximize)
    }
}
