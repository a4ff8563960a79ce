//! The crate's one error type.

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. Each message names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is explained by the variant's message")]
pub enum Error {
    /// A tensor is on another backend than wgpu.
    #[error(
        "{param:?} is on {device}, which is not a wgpu device; build the model on the device from `Device::wgpu_options().init_with_setup()`"
    )]
    NotWgpu { param: String, device: String },

    /// A tensor is on another wgpu device than the optimizer.
    #[error(
        "{param:?} is on another wgpu device than the optimizer; keep the model and its gradients on the device that came with the `WgpuSetup`"
    )]
    OtherDevice { param: String },

    /// No parameter requires a gradient.
    #[error(
        "no parameter of the model requires a gradient; build it on `device.autodiff()`, or call `train()` or `unfreeze()` on it"
    )]
    NothingToTrain,

    /// A gradient came for a parameter that has no state.
    #[error(
        "{param:?} has a gradient, but was frozen or absent when the optimizer was built; build the optimizer while it is trainable, and freeze it afterwards"
    )]
    NotTrained { param: String },

    /// A learner's record holds no fused optimizer.
    #[error(
        "the record is that of another optimizer; resume with that one, or load only the model"
    )]
    OtherRecord,

    /// The optimizer was given to a learner that has taken no step, and so has loaded nothing.
    #[error(
        "the learner has taken no step, so the optimizer has no other weights yet; load a finished run with `SharedOptimizer::load_record`"
    )]
    NotStarted,

    /// A parameter is not as the optimizer needs it.
    #[error("{param:?} {problem}")]
    Parameter { param: String, problem: String },

    /// The learning rate cannot be given to the recipe's groups.
    #[error("{0}")]
    Rate(String),

    /// Burn failed to run work that the step depends on.
    #[error("Burn could not provide the tensors: {0}")]
    Burn(String),

    /// The core library refused.
    #[error(transparent)]
    Core(#[from] wgpu_optim::Error),
}

impl Error {
    pub(crate) fn parameter(param: &str, problem: impl Into<String>) -> Self {
        Self::Parameter { param: param.into(), problem: problem.into() }
    }

    pub(crate) fn burn(error: impl ToString) -> Self {
        Self::Burn(error.to_string())
    }
}
