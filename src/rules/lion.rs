use super::{Definition, Rule};
use crate::Quantity::Signed;
use serde::{Deserialize, Serialize};

/// Lion (Chen et al., 2023), with optax's arithmetic.
///
/// ```text
/// p −= lr·(sign(β₁·m + (1 − β₁)·g) + weight_decay·p)
/// m = β₂·m + (1 − β₂)·g
/// ```
///
/// State: `exp_avg`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lion {
    /// The learning rate. Default `1e-4`.
    pub lr: f64,
    /// The momentum's weight in the update, and its decay rate. Default `(0.9, 0.99)`.
    pub betas: (f64, f64),
    /// Subtracts `lr·weight_decay·p` from the parameter. Default `0.0`.
    pub weight_decay: f64,
    /// Drops the parts of the update that oppose the gradient, and scales the rest by the inverse of
    /// their share (Liang et al., 2024). It takes one more read of the gradient and state.
    pub cautious: bool,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Lion {
    fn default() -> Self {
        Self { lr: 1e-4, betas: (0.9, 0.99), weight_decay: 0.0, cautious: false, maximize: false }
    }
}

impl Rule for Lion {
    fn define(&self) -> Definition {
        Definition::new("lion", include_str!("../../shaders/rules/lion.wgsl"), self.lr)
            .decay("beta1", self.betas.0)
            .decay("beta2", self.betas.1)
            .non_negative("weight_decay", self.weight_decay)
            .switch("CAUTIOUS", self.cautious)
            .state("exp_avg", Signed)
            .with_norms_if(self.cautious)
            .maximize(self.maximize)
    }
}
