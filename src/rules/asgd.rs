use super::{Definition, Rule};
use crate::Quantity::Precise;
use serde::{Deserialize, Serialize};

/// Averaged SGD (Polyak and Juditsky, 1992).
///
/// ```text
/// p −= η·(g + lambd·p)                    η starts at lr
/// a += μ·(p − a)                          μ starts at 1
/// η = lr / (1 + lambd·lr·t)^alpha         μ = 1 / max(1, t − t0)
/// ```
///
/// State: the average `ax`, and the scalars `eta` and `mu`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asgd {
    /// The learning rate. Default `1e-2`.
    pub lr: f64,
    /// Decays both the parameter and the rate. Default `1e-4`.
    pub lambd: f64,
    /// The power in the rate's decay. Default `0.75`.
    pub alpha: f64,
    /// The step at which averaging starts. Default `1e6`.
    pub t0: f64,
    /// Adds `weight_decay·p` to the gradient. Default `0.0`.
    pub weight_decay: f64,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Asgd {
    fn default() -> Self {
        Self { lr: 1e-2, lambd: 1e-4, alpha: 0.75, t0: 1e6, weight_decay: 0.0, maximize: false }
    }
}

impl Rule for Asgd {
    fn define(&self) -> Definition {
        Definition::new("asgd", include_str!("../../shaders/rules/asgd.wgsl"), self.lr)
            .non_negative("lambd", self.lambd)
            .number("alpha", self.alpha)
            .number("t0", self.t0)
            .non_negative("weight_decay", self.weight_decay)
            .derived("share")
            .scalar_state("eta")
            .scalar_state("mu")
            .state("ax", Precise)
            .gradient_limit(1e32)
            .maximize(self.maximize)
    }
}
