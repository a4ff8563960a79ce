use super::{Definition, Rule};
use crate::Quantity::NonNegative;
use serde::{Deserialize, Serialize};

/// Adadelta (Zeiler, 2012).
///
/// ```text
/// r = rho·r + (1 − rho)·g²
/// d = g·√(u + eps) / √(r + eps)
/// u = rho·u + (1 − rho)·d²
/// p −= lr·d
/// ```
///
/// State: `square_avg`, `acc_delta`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adadelta {
    /// The learning rate. Default `1.0`.
    pub lr: f64,
    /// The decay rate of both averages. Default `0.9`.
    pub rho: f64,
    /// Added under both square roots. It also sets the size of the first steps. Default `1e-6`.
    pub eps: f64,
    /// Adds `weight_decay·p` to the gradient. Default `0.0`.
    pub weight_decay: f64,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Adadelta {
    fn default() -> Self {
        Self { lr: 1.0, rho: 0.9, eps: 1e-6, weight_decay: 0.0, maximize: false }
    }
}

impl Rule for Adadelta {
    fn define(&self) -> Definition {
        Definition::new("adadelta", include_str!("../../shaders/rules/adadelta.wgsl"), self.lr)
            .decay("rho", self.rho)
            .non_negative("eps", self.eps)
            .non_negative("weight_decay", self.weight_decay)
            .state("square_avg", NonNegative)
            .state("acc_delta", NonNegative)
            .maximize(self.maximize)
    }
}
