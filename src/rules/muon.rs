use super::{Definition, Rule};
use crate::Quantity::Signed;
use serde::{Deserialize, Serialize};

/// Muon (Jordan et al., 2024), as PyTorch has it, for matrices only. Give the other tensors to
/// [`AdamW`](super::AdamW) through a [group](crate::Recipe::group).
///
/// ```text
/// b = momentum·b + (1 − momentum)·g
/// X = momentum·b + (1 − momentum)·g       without Nesterov, X = b
/// X /= max(‖X‖, eps)
/// ns_steps times:  A = X·Xᵀ,  X = a·X + (b·A + c·A²)·X
/// p −= lr·(weight_decay·p + adjustment·X)
/// ```
///
/// State: `momentum_buffer`. PyTorch iterates in bf16, and this in f32.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Muon {
    /// The learning rate. Default `1e-3`.
    pub lr: f64,
    /// Subtracts `lr·weight_decay·p` from the parameter. Default `0.1`.
    pub weight_decay: f64,
    /// The decay rate of the buffer. Default `0.95`.
    pub momentum: f64,
    /// Looks one step of momentum ahead. Default `true`.
    pub nesterov: bool,
    /// The iteration's `a`, `b` and `c`. Default `(3.4445, -4.775, 2.0315)`.
    pub ns_coefficients: (f64, f64, f64),
    /// The least norm to divide by. Default `1e-7`.
    pub eps: f64,
    /// How many iterations to run. Default `5`.
    pub ns_steps: u32,
    /// How the step grows with the shape. `None` is `Original`. Default `None`.
    pub adjust_lr_fn: Option<AdjustLr>,
}

impl Default for Muon {
    fn default() -> Self {
        Self {
            lr: 1e-3,
            weight_decay: 0.1,
            momentum: 0.95,
            nesterov: true,
            ns_coefficients: (3.4445, -4.775, 2.0315),
            eps: 1e-7,
            ns_steps: 5,
            adjust_lr_fn: None,
        }
    }
}

impl Rule for Muon {
    fn define(&self) -> Definition {
        Definition::new("muon", include_str!("../../shaders/rules/muon.wgsl"), self.lr)
            .non_negative("weight_decay", self.weight_decay)
            .decay("momentum", self.momentum)
            .derived("adjustment")
            .switch("NESTEROV", self.nesterov)
            .switch("MATCH_RMS_ADAMW", self.adjust_lr_fn == Some(AdjustLr::MatchRmsAdamw))
            .state("momentum_buffer", Signed)
            .orthogonalized(self.ns_coefficients, self.ns_steps, self.eps)
    }
}

/// The factor on [`Muon`]'s step for a matrix of `rows` by `columns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AdjustLr {
    /// `√max(1, rows / columns)`.
    Original,
    /// `0.2·√max(rows, columns)`, which lets Muon share AdamW's rate and decay.
    MatchRmsAdamw,
}
