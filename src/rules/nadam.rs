use super::{Definition, Rule};
use crate::Quantity::{NonNegative, Signed};
use serde::{Deserialize, Serialize};

/// Adam with Nesterov momentum (Dozat, 2016). `m` and `v` are [`Adam`](super::Adam)'s.
///
/// ```text
/// μₜ = β₁·(1 − 0.96^(t·momentum_decay) / 2)       Πₜ = μ₁·…·μₜ
/// p −= lr·(μₜ₊₁·m / (1 − Πₜ₊₁) + (1 − μₜ)·g / (1 − Πₜ)) / (√(v / (1 − β₂ᵗ)) + eps)
/// ```
///
/// State: `exp_avg`, `exp_avg_sq`, and the scalar `mu_product`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NAdam {
    /// The learning rate. Default `2e-3`.
    pub lr: f64,
    /// Decay rates of the first and second moments. Default `(0.9, 0.999)`.
    pub betas: (f64, f64),
    /// Added to the divisor, to keep it from zero. Default `1e-8`.
    pub eps: f64,
    /// Adds `weight_decay·p` to the gradient, unless the decay is decoupled. Default `0.0`.
    pub weight_decay: f64,
    /// How fast the momentum rises to `β₁`. Default `4e-3`.
    pub momentum_decay: f64,
    /// Subtracts `lr·weight_decay·p` from the parameter instead.
    pub decoupled_weight_decay: bool,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for NAdam {
    fn default() -> Self {
        Self {
            lr: 2e-3,
            betas: (0.9, 0.999),
            eps: 1e-8,
            weight_decay: 0.0,
            momentum_decay: 4e-3,
            decoupled_weight_decay: false,
            maximize: false,
        }
    }
}

impl Rule for NAdam {
    fn define(&self) -> Definition {
        Definition::new("nadam", include_str!("../../shaders/rules/nadam.wgsl"), self.lr)
            .decay("beta1", self.betas.0)
            .decay("beta2", self.betas.1)
            .non_negative("eps", self.eps)
            .non_negative("weight_decay", self.weight_decay)
            .non_negative("momentum_decay", self.momentum_decay)
            .derived("grad_factor")
            .derived("first_factor")
            .derived("root_factor")
            .scalar_state("mu_product")
            .switch("DECOUPLED_WEIGHT_DECAY", self.decoupled_weight_decay)
            .state("exp_avg", Signed)
            .state("exp_avg_sq", NonNegative)
            .maximize(self.maximize)
    }
}
