use super::{Definition, Rule};
use crate::Quantity::RunningSum;
use serde::{Deserialize, Serialize};

/// Adagrad (Duchi et al., 2011).
///
/// ```text
/// r += g²
/// p −= lr / (1 + (t − 1)·lr_decay) · g / (√r + eps)
/// ```
///
/// State: `sum`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adagrad {
    /// The learning rate. Default `1e-2`.
    pub lr: f64,
    /// How fast the rate falls with the step count. Default `0.0`.
    pub lr_decay: f64,
    /// Adds `weight_decay·p` to the gradient. Default `0.0`.
    pub weight_decay: f64,
    /// Where the sum starts. Default `0.0`.
    pub initial_accumulator_value: f64,
    /// Added to the divisor, to keep it from zero. Default `1e-10`.
    pub eps: f64,
    /// Adds `eps` under the square root, as TensorFlow and optax can.
    pub eps_in_sqrt: bool,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Adagrad {
    fn default() -> Self {
        Self {
            lr: 1e-2,
            lr_decay: 0.0,
            weight_decay: 0.0,
            initial_accumulator_value: 0.0,
            eps: 1e-10,
            eps_in_sqrt: false,
            maximize: false,
        }
    }
}

impl Rule for Adagrad {
    fn define(&self) -> Definition {
        Definition::new("adagrad", include_str!("../../shaders/rules/adagrad.wgsl"), self.lr)
            .non_negative("lr_decay", self.lr_decay)
            .non_negative("weight_decay", self.weight_decay)
            .non_negative("initial_accumulator_value", self.initial_accumulator_value)
            .non_negative("eps", self.eps)
            .switch("EPS_IN_SQRT", self.eps_in_sqrt)
            .state("sum", RunningSum)
            .with_start()
            .maximize(self.maximize)
    }
}
