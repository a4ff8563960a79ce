//! What a run tells its caller.

use std::fmt;

/// Where a run stands.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Steps taken.
    pub iterations: u32,
    /// Evaluations of the loss and gradient, those for finite differences included.
    pub evaluations: u64,
    /// Evaluations of the Hessian or of its product with a vector.
    pub hessian_evaluations: u64,
    /// The loss at the present values.
    pub loss: f64,
    /// The Euclidean norm of the gradient there.
    pub gradient_norm: f64,
    /// The last step, as a multiple of the one that the method proposed.
    pub step: f64,
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The gradient is within its tolerance.
    GradientTolerance,
    /// The last two changes of the loss are within its tolerance.
    LossTolerance,
    /// What is left to gain along the line is lost in the rounding of the loss or the unknowns.
    Precision,
    /// The iterations ran out.
    MaxIterations,
    /// The progress callback asked to stop.
    Cancelled,
    /// No lower loss was found, even straight downhill. The unknowns hold the best values so far.
    SearchFailed,
    /// The loss or gradient is NaN or infinite at the start, or after a plain Newton step, which is
    /// then undone.
    NotFinite,
    /// A plain Newton step met a pivot of zero.
    SingularHessian,
}

impl Stop {
    /// Whether the run ended for lack of anything left to gain.
    pub fn converged(self) -> bool {
        matches!(self, Self::GradientTolerance | Self::LossTolerance | Self::Precision)
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::GradientTolerance => "the gradient is within its tolerance",
            Self::LossTolerance => "the loss has stopped changing",
            Self::Precision => "rounding hides any further gain",
            Self::MaxIterations => "the iterations ran out",
            Self::Cancelled => "the caller asked to stop",
            Self::SearchFailed => {
                "the line search failed, so the best values so far were kept; check the gradient against the loss"
            }
            Self::NotFinite => "the loss or gradient is NaN or infinite; start elsewhere",
            Self::SingularHessian => "the Hessian has a pivot of zero; turn `plain` off",
        })
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[must_use = "a run that returns a report may still have failed: look at `stop`"]
pub struct Report {
    /// Why.
    pub stop: Stop,
    /// Where, and after how much work.
    pub progress: Progress,
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Progress { loss, iterations, evaluations, .. } = self.progress;
        let stop = self.stop;
        write!(
            formatter,
            "loss {loss:.7e} after {iterations} iterations and {evaluations} evaluations: {stop}"
        )
    }
}

/// What a solver holds, and what its last run asked of the GPU beside your own code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// Vectors as long as the unknowns, counting your values and gradient.
    pub vectors: u32,
    /// Bytes of those vectors read and written. Dense Newton's matrix is not counted, and the
    /// products recorded after a solve has ended count in full.
    pub bytes_moved: u64,
    /// Dispatches.
    pub dispatches: u64,
    /// Waits for scalars.
    pub readbacks: u64,
}
