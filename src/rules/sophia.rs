use super::{Definition, Rule};
use crate::Quantity::Signed;
use serde::{Deserialize, Serialize};

/// Sophia (Liu et al., 2023): a diagonal Newton step, clipped for each element.
///
/// ```text
/// m = beta·m + (1 − beta)·g
/// p −= lr·(clamp(m / max(rho·h, eps), −1, 1) + weight_decay·p)
/// ```
///
/// `h` estimates the diagonal of the Hessian. Write it now and then into
/// [`Optimizer::input`](crate::Optimizer::input); the paper blends in 1% of a fresh estimate every ten
/// steps. Where `h` is zero or negative, as it is at first, the step is `lr·sign(m)`.
///
/// State: `exp_avg`, and the input `hessian`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sophia {
    /// The learning rate. Default `1e-4`.
    pub lr: f64,
    /// The decay rate of the momentum. Default `0.965`.
    pub beta: f64,
    /// Scales the curvature. A larger value clips fewer elements. Default `0.04`.
    pub rho: f64,
    /// The least divisor. Default `1e-15`.
    pub eps: f64,
    /// Subtracts `lr·weight_decay·p` from the parameter. Default `0.1`.
    pub weight_decay: f64,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Sophia {
    fn default() -> Self {
        Self { lr: 1e-4, beta: 0.965, rho: 0.04, eps: 1e-15, weight_decay: 0.1, maximize: false }
    }
}

impl Rule for Sophia {
    fn define(&self) -> Definition {
        Definition::new("sophia", include_str!("../../shaders/rules/sophia.wgsl"), self.lr)
            .decay("beta", self.beta)
            .non_negative("rho", self.rho)
            .number("eps", self.eps)
            .in_range("eps", self.eps, self.eps >= 1e-37, "1e-37 or more")
            .non_negative("weight_decay", self.weight_decay)
            .state("exp_avg", Signed)
            .input("hessian")
            .maximize(self.maximize)
    }
}
