use super::{Definition, Rule};
use crate::Quantity::{NonNegative, Precise, Signed};
use serde::{Deserialize, Serialize};

/// RMSProp (Tieleman and Hinton, 2012; centered as in Graves, 2013).
///
/// ```text
/// r = alpha·r + (1 − alpha)·g²
/// a = alpha·a + (1 − alpha)·g             if centered, and 0 otherwise
/// b = momentum·b + g / (√(r − a²) + eps)
/// p −= lr·b
/// ```
///
/// State: `square_avg`; `grad_avg` if centered; `momentum_buffer` if `momentum` is not 0 when the
/// optimizer is built. Where rounding makes `r − a²` negative, PyTorch gives NaN and this uses 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RmsProp {
    /// The learning rate. Default `1e-2`.
    pub lr: f64,
    /// The decay rate of the averages. Default `0.99`.
    pub alpha: f64,
    /// Added to the divisor, to keep it from zero. Default `1e-8`.
    pub eps: f64,
    /// Adds `weight_decay·p` to the gradient. Default `0.0`.
    pub weight_decay: f64,
    /// How much of the buffer each step keeps. Default `0.0`.
    pub momentum: f64,
    /// Divides by the gradient's deviation instead of its size.
    pub centered: bool,
    /// Adds `eps` under the square root, as TensorFlow and optax can.
    pub eps_in_sqrt: bool,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for RmsProp {
    fn default() -> Self {
        Self {
            lr: 1e-2,
            alpha: 0.99,
            eps: 1e-8,
            weight_decay: 0.0,
            momentum: 0.0,
            centered: false,
            eps_in_sqrt: false,
            maximize: false,
        }
    }
}

impl Rule for RmsProp {
    fn define(&self) -> Definition {
        Definition::new("rmsprop", include_str!("../../shaders/rules/rmsprop.wgsl"), self.lr)
            .decay("alpha", self.alpha)
            .non_negative("eps", self.eps)
            .non_negative("weight_decay", self.weight_decay)
            .non_negative("momentum", self.momentum)
            .switch("CENTERED", self.centered)
            .switch("EPS_IN_SQRT", self.eps_in_sqrt)
            .state("square_avg", NonNegative)
            .state_if(self.centered, "grad_avg", Precise)
            .state_if(self.momentum != 0.0, "momentum_buffer", Signed)
            .maximize(self.maximize)
    }
}
