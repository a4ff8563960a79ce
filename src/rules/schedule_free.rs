use super::{Definition, Rule};
use crate::Quantity::{NonNegative, Precise};
use serde::{Deserialize, Serialize};

/// Schedule-free AdamW (Defazio et al., 2024), with the arithmetic of the `schedulefree` package.
///
/// ```text
/// z −= lr·(g / (√(v / (1 − β₂ᵗ)) + eps) + weight_decay·p)
/// x += c·(z − x)              c is this step's share of the weights tʳ·(largest lr)^power
/// p = β₁·x + (1 − β₁)·z
/// ```
///
/// It trains at `p`, but `x` is the model to evaluate and keep: switch with
/// [`Optimizer::use_weights`](crate::Optimizer::use_weights).
///
/// State: `z`, which starts at the parameters, `exp_avg_sq`, and the scalars `lr_max` and `weight_sum`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleFreeAdamW {
    /// The learning rate. Default `2.5e-3`.
    pub lr: f64,
    /// The weight of `x` in `p`, and the decay rate of the second moment. Default `(0.9, 0.999)`.
    pub betas: (f64, f64),
    /// Added to the divisor, to keep it from zero. Default `1e-8`.
    pub eps: f64,
    /// Subtracts `lr·weight_decay·p` from the parameter. Default `0.0`.
    pub weight_decay: f64,
    /// Steps over which the rate rises linearly. Default `0`.
    pub warmup_steps: u32,
    /// The power of the step count in the averaging weights. Default `0.0`.
    pub r: f64,
    /// The power of the rate in the averaging weights. Default `2.0`.
    pub weight_lr_power: f64,
    /// Climbs the gradient instead of descending it.
    pub maximize: bool,
}

impl Default for ScheduleFreeAdamW {
    fn default() -> Self {
        Self {
            lr: 2.5e-3,
            betas: (0.9, 0.999),
            eps: 1e-8,
            weight_decay: 0.0,
            warmup_steps: 0,
            r: 0.0,
            weight_lr_power: 2.0,
            maximize: false,
        }
    }
}

impl Rule for ScheduleFreeAdamW {
    fn define(&self) -> Definition {
        Definition::new(
            "adamw_schedule_free",
            include_str!("../../shaders/rules/schedule_free.wgsl"),
            self.lr,
        )
        .decay("beta1", self.betas.0)
        .decay("beta2", self.betas.1)
        .non_negative("eps", self.eps)
        .non_negative("weight_decay", self.weight_decay)
        .non_negative("warmup_steps", self.warmup_steps.into())
        .number("r", self.r)
        .non_negative("weight_lr_power", self.weight_lr_power)
        .derived("root_factor")
        .derived("share")
        .scalar_state("lr_max")
        .scalar_state("weight_sum")
        .state("z", Precise)
        .state("exp_avg_sq", NonNegative)
        .with_start()
        .with_evaluation_weights()
        .maximize(self.maximize)
        .require(
            self.betas.0 > 0.0,
            "beta1",
            "is 0, which leaves no evaluation weights; use a value in (0, 1)",
        )
    }
}
