use super::{Definition, Rule};
use crate::Quantity::{NonNegative, RunningSum, Signed};
use serde::{Deserialize, Serialize};

/// Adam (Kingma and Ba, 2015).
///
/// ```text
/// m = β₁·m + (1 − β₁)·g
/// v = β₂·v + (1 − β₂)·g²
/// p −= lr·(m / (1 − β₁ᵗ)) / (√(v / (1 − β₂ᵗ)) + eps)
/// ```
///
/// State: `exp_avg`, `exp_avg_sq`, and `max_exp_avg_sq` with AMSGrad.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adam {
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
    /// Divides by the largest second moment so far (Reddi et al., 2018).
    pub amsgrad: bool,
    /// Adds `eps` under the square root, as TensorFlow and optax can.
    pub eps_in_sqrt: bool,
    /// Drops the parts of the update that oppose the gradient, and scales the rest by the inverse of
    /// their share (Liang et al., 2024). It takes one more read of the gradient and state.
    pub cautious: bool,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Adam {
    fn default() -> Self {
        Self {
            lr: 1e-3,
            betas: (0.9, 0.999),
            eps: 1e-8,
            weight_decay: 0.0,
            decoupled_weight_decay: false,
            amsgrad: false,
            eps_in_sqrt: false,
            cautious: false,
            maximize: false,
        }
    }
}

impl Rule for Adam {
    fn define(&self) -> Definition {
        self.define_as("adam")
    }
}

impl Adam {
    fn define_as(&self, name: &'static str) -> Definition {
        Definition::new(name, include_str!("../../shaders/rules/adam.wgsl"), self.lr)
            .decay("beta1", self.betas.0)
            .decay("beta2", self.betas.1)
            .non_negative("eps", self.eps)
            .non_negative("weight_decay", self.weight_decay)
            .derived("first_factor")
            .derived("root_factor")
            .switch("DECOUPLED_WEIGHT_DECAY", self.decoupled_weight_decay)
            .switch("AMSGRAD", self.amsgrad)
            .switch("EPS_IN_SQRT", self.eps_in_sqrt)
            .switch("CAUTIOUS", self.cautious)
            .state("exp_avg", Signed)
            .state("exp_avg_sq", NonNegative)
            .state_if(self.amsgrad, "max_exp_avg_sq", RunningSum)
            .with_norms_if(self.cautious)
            .maximize(self.maximize)
    }
}

/// [`Adam`] with decoupled weight decay (Loshchilov and Hutter, 2019): `p −= lr·weight_decay·p`
/// comes before Adam's step, and the decay stays out of the moments.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdamW {
    /// The learning rate. Default `1e-3`.
    pub lr: f64,
    /// Decay rates of the first and second moments. Default `(0.9, 0.999)`.
    pub betas: (f64, f64),
    /// Added to the divisor, to keep it from zero. Default `1e-8`.
    pub eps: f64,
    /// Subtracts `lr·weight_decay·p` from the parameter. Default `1e-2`.
    pub weight_decay: f64,
    /// Divides by the largest second moment so far (Reddi et al., 2018).
    pub amsgrad: bool,
    /// Adds `eps` under the square root, as TensorFlow and optax can.
    pub eps_in_sqrt: bool,
    /// Drops the parts of the update that oppose the gradient, and scales the rest by the inverse of
    /// their share (Liang et al., 2024). It takes one more read of the gradient and state.
    pub cautious: bool,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for AdamW {
    fn default() -> Self {
        Self {
            lr: 1e-3,
            betas: (0.9, 0.999),
            eps: 1e-8,
            weight_decay: 1e-2,
            amsgrad: false,
            eps_in_sqrt: false,
            cautious: false,
            maximize: false,
        }
    }
}

impl From<AdamW> for Adam {
    fn from(
        AdamW { lr, betas, eps, weight_decay, amsgrad, eps_in_sqrt, cautious, maximize }: AdamW,
    ) -> Self {
        Self {
            lr,
            betas,
            eps,
            weight_decay,
            decoupled_weight_decay: true,
            amsgrad,
            eps_in_sqrt,
            cautious,
            maximize,
        }
    }
}

impl Rule for AdamW {
    fn define(&self) -> Definition {
        Adam::from(*self).define_as("adamw")
    }
}
