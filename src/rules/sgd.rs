use super::{Definition, Rule};
use crate::Quantity::Signed;
use serde::{Deserialize, Serialize};

/// Stochastic gradient descent, with optional momentum.
///
/// ```text
/// b = momentum·b + (1 − dampening)·g      b = g at the first step
/// p −= lr·b                               with Nesterov, lr·(g + momentum·b)
/// ```
///
/// State: `momentum_buffer`, if `momentum` is not 0 when the optimizer is built.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sgd {
    /// The learning rate. Default `1e-3`.
    pub lr: f64,
    /// How much of the buffer each step keeps. Default `0.0`.
    pub momentum: f64,
    /// The share of each gradient after the first that is left out of the buffer. Default `0.0`.
    pub dampening: f64,
    /// Adds `weight_decay·p` to the gradient. Default `0.0`.
    pub weight_decay: f64,
    /// Steps from the look-ahead point. It needs momentum and no dampening.
    pub nesterov: bool,
    /// Keeps a velocity, `v = momentum·v − lr·g` and `p += v`, as Keras does. It differs only once
    /// the rate changes.
    pub lr_in_velocity: bool,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Sgd {
    fn default() -> Self {
        Self {
            lr: 1e-3,
            momentum: 0.0,
            dampening: 0.0,
            weight_decay: 0.0,
            nesterov: false,
            lr_in_velocity: false,
            maximize: false,
        }
    }
}

impl Rule for Sgd {
    fn define(&self) -> Definition {
        Definition::new("sgd", include_str!("../../shaders/rules/sgd.wgsl"), self.lr)
            .non_negative("momentum", self.momentum)
            .in_range(
                "dampening",
                self.dampening,
                (0.0..=1.0).contains(&self.dampening),
                "a value in [0, 1]",
            )
            .number("gain", 1.0 - self.dampening)
            .non_negative("weight_decay", self.weight_decay)
            .switch("NESTEROV", self.nesterov)
            .switch("LR_IN_VELOCITY", self.lr_in_velocity)
            .state_if(self.momentum != 0.0, "momentum_buffer", Signed)
            .gradient_limit(1e32)
            .maximize(self.maximize)
            .require(
                !self.nesterov || (self.momentum > 0.0 && self.dampening == 0.0),
                "nesterov",
                "needs momentum; set momentum above 0 and dampening to 0",
            )
    }
}
