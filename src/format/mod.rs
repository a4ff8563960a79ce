//! How parameters, gradients and state are stored. Arithmetic is always f32.

pub mod codec;

use crate::{Error, Result};
use serde::{Deserialize, Serialize};

/// The element type of a [`View`](crate::View).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dtype {
    /// IEEE single precision.
    #[default]
    F32,
    /// The upper half of an f32. Two lie in a word, the first in its low bits.
    Bf16,
    /// IEEE half precision. Two lie in a word, the first in its low bits.
    F16,
}

impl Dtype {
    /// Bytes in one element.
    pub fn size(self) -> u64 {
        match self {
            Self::F32 => 4,
            Self::Bf16 | Self::F16 => 2,
        }
    }

    /// The name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::F16 => "f16",
        }
    }
}

/// How a rule's state is stored. The lossy formats round stochastically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StateFormat {
    /// Four bytes an element.
    #[default]
    F32,
    /// Two bytes an element.
    Bf16,
    /// One byte an element, and a bf16 scale for each block of 16.
    Block8,
}

/// How an update reaches a 16-bit parameter. It has no effect on f32 parameters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Rounding {
    /// Up or down at random, so that the mean is right. It costs no memory.
    #[default]
    Stochastic,
    /// A hidden byte holds what the 16 bits miss.
    Remainder,
    /// A hidden f32 holds the parameter.
    Master,
    /// Loses every update under half a unit in the last place. It is the control of experiments.
    #[doc(hidden)]
    Nearest,
}

/// The formats that the optimizer chooses. Those of parameters and gradients come with their views.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Storage {
    /// The format of the rule's state.
    pub state: StateFormat,
    /// What keeps small updates to 16-bit parameters.
    pub rounding: Rounding,
}

/// What kind of number a state holds. It decides the state's coding, and which formats suit it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Quantity {
    /// A decaying value of either sign, such as a momentum.
    Signed,
    /// A decaying value that is never negative, such as a mean of squares.
    NonNegative,
    /// A sum, maximum or very slow mean, which never forgets a rounding error. Not for 8 bits.
    RunningSum,
    /// A value that is subtracted from a nearly equal one, such as a second copy of the weights.
    /// Only for f32.
    Precise,
}

impl StateFormat {
    /// Refuses a pairing that cannot train well.
    pub(crate) fn check(
        self,
        rule: &'static str,
        state: &'static str,
        quantity: Quantity,
    ) -> Result<()> {
        let reason = match (self, quantity) {
            (Self::Block8, Quantity::RunningSum) => {
                "it never forgets, so rounding noise would pile up; use bf16 or f32 state for this group"
            }
            (Self::Block8 | Self::Bf16, Quantity::Precise) => {
                "it is subtracted from a nearly equal value, which would leave only rounding noise; use f32 state for this group"
            }
            _ => return Ok(()),
        };
        let format = if self == Self::Bf16 { "bf16" } else { "8 bits" };
        Err(Error::UnsuitableFormat { rule, state, format, reason })
    }
}

/// A named choice of every format. Give [`dtype`](Self::dtype) to the tensors, and the preset
/// itself to [`Recipe::storage`](crate::Recipe::storage).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Preset {
    /// Everything in f32.
    #[default]
    F32,
    /// f32 parameters and gradients, 8-bit state.
    State8,
    /// Everything in bf16.
    Bf16,
    /// bf16 parameters and gradients, 8-bit state.
    Compact,
    /// As `Compact`, with an 8-bit remainder beside each parameter.
    Compact24,
}

impl Preset {
    /// Every preset, from the largest to the smallest state.
    pub const ALL: &[Self] = &[Self::F32, Self::State8, Self::Bf16, Self::Compact, Self::Compact24];

    /// The name that `--formats` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::State8 => "state8",
            Self::Bf16 => "bf16",
            Self::Compact => "compact",
            Self::Compact24 => "compact24",
        }
    }

    /// The element type of parameters and gradients.
    pub fn dtype(self) -> Dtype {
        match self {
            Self::F32 | Self::State8 => Dtype::F32,
            Self::Bf16 | Self::Compact | Self::Compact24 => Dtype::Bf16,
        }
    }
}

impl From<Preset> for Storage {
    fn from(preset: Preset) -> Self {
        let (state, rounding) = match preset {
            Preset::F32 => (StateFormat::F32, Rounding::Stochastic),
            Preset::Bf16 => (StateFormat::Bf16, Rounding::Stochastic),
            Preset::State8 | Preset::Compact => (StateFormat::Block8, Rounding::Stochastic),
            Preset::Compact24 => (StateFormat::Block8, Rounding::Remainder),
        };
        Self { state, rounding }
    }
}

impl std::str::FromStr for Preset {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all = || Self::ALL.iter().copied();
        let found = all().find(|preset| preset.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::unknown("preset", name, all().map(Self::name)))
    }
}
