use super::{Definition, Rule};
use crate::Quantity::{NonNegative, RunningSum, Signed};
use serde::{Deserialize, Serialize};

/// AdEMAMix (Pagliardini et al., 2024), with optax's arithmetic. `m` and `v` are
/// [`Adam`](super::Adam)'s.
///
/// ```text
/// s = β₃·s + (1 − β₃)·g
/// p −= lr·((m / (1 − β₁ᵗ) + alpha·s) / (√(v / (1 − β₂ᵗ)) + eps) + weight_decay·p)
/// ```
///
/// State: `exp_avg`, `exp_avg_sq`, `exp_avg_slow`. To warm `alpha` and `β₃` up as the paper does, edit
/// them between steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdEMAMix {
    /// The learning rate. Default `1e-3`.
    pub lr: f64,
    /// Decay rates of the first, second and slow moments. Default `(0.9, 0.999, 0.9999)`.
    pub betas: (f64, f64, f64),
    /// The slow moment's weight. Default `5.0`.
    pub alpha: f64,
    /// Added to the divisor, to keep it from zero. Default `1e-8`.
    pub eps: f64,
    /// Subtracts `lr·weight_decay·p` from the parameter. Default `0.0`.
    pub weight_decay: f64,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for AdEMAMix {
    fn default() -> Self {
        Self {
            lr: 1e-3,
            betas: (0.9, 0.999, 0.9999),
            alpha: 5.0,
            eps: 1e-8,
            weight_decay: 0.0,
            maximize: false,
        }
    }
}

impl Rule for AdEMAMix {
    fn define(&self) -> Definition {
        Definition::new("ademamix", include_str!("../../shaders/rules/ademamix.wgsl"), self.lr)
            .decay("beta1", self.betas.0)
            .decay("beta2", self.betas.1)
            .decay("beta3", self.betas.2)
            .non_negative("alpha", self.alpha)
            .non_negative("eps", self.eps)
            .non_negative("weight_decay", self.weight_decay)
            .derived("first_factor")
            .derived("root_factor")
            .state("exp_avg", Signed)
            .state("exp_avg_sq", NonNegative)
            .state("exp_avg_slow", RunningSum)
            .maximize(self.maximize)
    }
}
