use super::{Definition, Rule};
use serde::{Deserialize, Serialize};

/// Adafactor (Shazeer and Stern, 2018), as PyTorch has it. `rms` is over one tensor.
///
/// ```text
/// w = t^beta2_decay
/// R += w·(row means of g² − R)        C += w·(column means of g² − C)
/// V = R·C / max(mean(R), eps.0)       under two dimensions, V += w·(g² − V)
/// u = g / √max(V, eps.0²)
/// p −= lr·weight_decay·p + max(eps.1, rms(p))·min(lr, 1 / √t)·u / max(1, rms(u) / d)
/// ```
///
/// State: `row_var` and `col_var` over the last two dimensions, always in f32; or `variance`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adafactor {
    /// The learning rate. Default `1e-2`.
    pub lr: f64,
    /// The power of the step count that weighs a new gradient. Default `-0.8`.
    pub beta2_decay: f64,
    /// Floors of the variance (`None` is f32's epsilon) and of `rms(p)`. Default `(None, 1e-3)`.
    pub eps: (Option<f64>, f64),
    /// The `rms` above which an update is scaled down. Default `1.0`.
    pub d: f64,
    /// Subtracts `lr·weight_decay·p` from the parameter. Default `0.0`.
    pub weight_decay: f64,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for Adafactor {
    fn default() -> Self {
        Self {
            lr: 1e-2,
            beta2_decay: -0.8,
            eps: (None, 1e-3),
            d: 1.0,
            weight_decay: 0.0,
            maximize: false,
        }
    }
}

impl Rule for Adafactor {
    fn define(&self) -> Definition {
        let eps1 = self.eps.0.unwrap_or(f32::EPSILON.into());
        Definition::new("adafactor", include_str!("../../shaders/rules/adafactor.wgsl"), self.lr)
            .number("beta2_decay", self.beta2_decay)
            .in_range("beta2_decay", self.beta2_decay, self.beta2_decay <= 0.0, "0 or less")
            .non_negative("eps1", eps1)
            .non_negative("eps2", self.eps.1)
            .number("d", self.d)
            .in_range("d", self.d, self.d >= 1.0, "1 or more")
            .non_negative("weight_decay", self.weight_decay)
            .derived("most_rate")
            .factored_state("variance", eps1)
            .with_norms_if(true)
            // A whole row of squares must fit in an f32.
            .gradient_limit(1e14)
            .maximize(self.maximize)
    }
}
