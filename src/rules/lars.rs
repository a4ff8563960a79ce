use super::{Definition, Rule};
use crate::Quantity::Signed;
use serde::{Deserialize, Serialize};

/// LARS (You et al., 2017), with optax's arithmetic. The norms are over one tensor.
///
/// ```text
/// u = g + weight_decay·p
/// d = lr·u·trust_coefficient·‖p‖ / (‖u‖ + eps)        d = lr·u where either norm is 0
/// b = momentum·b + d
/// p −= b                                              with Nesterov, d + momentum·b
/// ```
///
/// State: `momentum_buffer`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lars {
    /// The learning rate. Default `1.0`.
    pub lr: f64,
    /// How much of the buffer each step keeps. Default `0.9`.
    pub momentum: f64,
    /// Adds `weight_decay·p` to the gradient. Default `0.0`.
    pub weight_decay: f64,
    /// A step's size relative to the tensor's, at a rate of 1. Default `1e-3`.
    pub trust_coefficient: f64,
    /// Added to the divisor, to keep it from zero. Default `0.0`.
    pub eps: f64,
    /// Steps from the look-ahead point.
    pub nesterov: bool,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Lars {
    fn default() -> Self {
        Self {
            lr: 1.0,
            momentum: 0.9,
            weight_decay: 0.0,
            trust_coefficient: 1e-3,
            eps: 0.0,
            nesterov: false,
            maximize: false,
        }
    }
}

impl Rule for Lars {
    fn define(&self) -> Definition {
        Definition::new("lars", include_str!("../../shaders/rules/lars.wgsl"), self.lr)
            .non_negative("momentum", self.momentum)
            .non_negative("weight_decay", self.weight_decay)
            .non_negative("trust_coefficient", self.trust_coefficient)
            .non_negative("eps", self.eps)
            .switch("NESTEROV", self.nesterov)
            .state("momentum_buffer", Signed)
            .with_norms_if(true)
            .gradient_limit(1e32)
            .maximize(self.maximize)
    }
}
