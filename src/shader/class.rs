//! A class is everything about a tensor that its kernels are compiled for.

use super::RuleSource;
use crate::codec::{BLOCK, Code8};
use crate::plan::Role;
use crate::rules::Slot;
use crate::{
    Dtype, Quantity, Recipe, Result, Rounding, Stages, StateFormat, Storage, Tensor, Tuning,
};
use std::sync::Arc;

/// Which stages are on. Their numbers are not compiled in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct StageSwitches {
    pub skips: bool,
    pub clips_value: bool,
    pub clips_norm: bool,
    pub averages: bool,
    pub zeroes: bool,
}

impl From<&Stages> for StageSwitches {
    fn from(stages: &Stages) -> Self {
        Self {
            skips: stages.skip_non_finite,
            clips_value: stages.clip_value.is_some(),
            clips_norm: stages.clip_norm.is_some(),
            averages: stages.ema.is_some(),
            zeroes: stages.zero_grad,
        }
    }
}

/// A class, but for its rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Form {
    pub storage: Storage,
    pub param: Dtype,
    pub grad: Dtype,
    pub copy: Option<Dtype>,
    pub factored: bool,
    /// For factored state: whether the tensor is more than one matrix.
    pub stacked: bool,
    pub picks_rows: bool,
    pub column_rates: bool,
    /// For picked or factored rows: whether each is a whole number of runs.
    pub rows_hold_whole_runs: bool,
    pub stages: StageSwitches,
    pub tuning: Tuning,
}

impl Form {
    pub fn of(tensor: &Tensor, rule: &RuleSource, recipe: &Recipe, group: usize) -> Self {
        let mut form = Self {
            storage: recipe.storage_of(group),
            param: tensor.values.dtype,
            grad: tensor.grad.as_ref().unwrap_or(&tensor.values).dtype,
            copy: tensor.copy().map(|copy| copy.dtype),
            factored: rule.program.factored.is_some() && tensor.shape.len() >= 2,
            stacked: rule.program.factored.is_some() && tensor.shape.len() > 2,
            picks_rows: tensor.rows.is_some(),
            column_rates: tensor.column_rates.is_some(),
            rows_hold_whole_runs: false,
            stages: (&recipe.stages).into(),
            tuning: recipe.tuning,
        };
        let row_len = if form.factored { tensor.matrix_sides()[1] } else { tensor.row_len() };
        // Few threads have work where few rows are picked, so each keeps more loads in flight.
        if form.picks_rows && row_len.is_multiple_of(8) {
            form.tuning.run_len = if row_len.is_multiple_of(16) { 16 } else { 8 };
        }
        // Finding a run's factors takes a division, which a longer run shares.
        if form.factored && row_len.is_multiple_of(8) {
            form.tuning.run_len = form.tuning.run_len.max(8);
        }
        form.rows_hold_whole_runs =
            (form.factored || form.picks_rows) && row_len.is_multiple_of(form.run_len(rule));
        form
    }

    /// Elements that a thread takes at a time: enough for the smallest format to fill 16 bytes.
    fn run_len(&self, rule: &RuleSource) -> u64 {
        let has_state = Class::elementwise_slots(rule, self).next().is_some();
        let state = match self.storage.state {
            StateFormat::Bf16 if has_state => 2,
            StateFormat::Block8 if has_state => 1,
            _ => 4,
        };
        let hidden = if self.rounding() == Some(Rounding::Remainder) { 1 } else { 4 };
        let smallest = [Some(self.param), Some(self.grad), self.copy]
            .into_iter()
            .flatten()
            .map(Dtype::size)
            .fold(hidden, u64::min);
        (16 / smallest.min(state)).max(self.tuning.run_len.into())
    }

    /// `None` for f32 parameters, which are not rounded.
    pub fn rounding(&self) -> Option<Rounding> {
        (self.param != Dtype::F32).then_some(self.storage.rounding)
    }
}

/// How the elements of an array are coded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Float(Dtype),
    /// With the place of its scale among a block's scales.
    Block8(Code8, u64),
    Remainder,
}

impl Coding {
    pub fn size(self) -> u64 {
        match self {
            Self::Float(dtype) => dtype.size(),
            Self::Block8(..) | Self::Remainder => 1,
        }
    }
}

/// One of the arrays in a state segment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plane {
    pub name: &'static str,
    pub coding: Coding,
    /// Bytes for each element in the planes before this one.
    pub bytes_before: u64,
}

impl Plane {
    pub const MASTER: &str = "master";
    pub const REMAINDER: &str = "remainder";
    /// Where 16-bit training weights wait while others are in their place.
    pub const STASH: &str = "stash";
}

#[derive(Clone, Debug)]
pub(crate) struct Class {
    pub rule: Arc<RuleSource>,
    pub form: Form,
    pub planes: Vec<Plane>,
    pub run_len: u64,
}

impl Class {
    /// The slots that are kept with one value for each element.
    pub fn elementwise_slots<'a>(
        rule: &'a RuleSource,
        form: &Form,
    ) -> impl Iterator<Item = &'a Slot> + use<'a> {
        let factored = rule.program.factored.filter(|_| form.factored);
        rule.program.slots.iter().filter(move |slot| slot.held && Some(slot.name) != factored)
    }

    pub fn new(rule: Arc<RuleSource>, form: Form) -> Result<Self> {
        let mut named = Vec::new();
        for (index, slot) in (0..).zip(Self::elementwise_slots(&rule, &form)) {
            form.storage.state.check(rule.program.name, slot.name, slot.quantity)?;
            let code =
                if slot.quantity == Quantity::Signed { Code8::Signed } else { Code8::NonNegative };
            named.push((
                slot.name,
                match form.storage.state {
                    StateFormat::F32 => Coding::Float(Dtype::F32),
                    StateFormat::Bf16 => Coding::Float(Dtype::Bf16),
                    StateFormat::Block8 => Coding::Block8(code, index),
                },
            ));
        }
        let run_len = form.run_len(&rule);
        match form.rounding() {
            Some(Rounding::Master) => named.push((Plane::MASTER, Coding::Float(Dtype::F32))),
            Some(Rounding::Remainder) => named.push((Plane::REMAINDER, Coding::Remainder)),
            _ => {}
        }
        if form.param != Dtype::F32 && (form.stages.averages || rule.program.evaluates) {
            named.push((Plane::STASH, Coding::Float(form.param)));
        }
        let planes = named.into_iter().scan(0, |bytes, (name, coding)| {
            Some(Plane {
                name,
                coding,
                bytes_before: std::mem::replace(bytes, *bytes + coding.size()),
            })
        });
        Ok(Self { planes: planes.collect(), rule, form, run_len })
    }

    pub fn plane(&self, name: &str) -> Option<&Plane> {
        self.planes.iter().find(|plane| plane.name == name)
    }

    pub fn has_hidden_bits(&self) -> bool {
        matches!(self.form.rounding(), Some(Rounding::Master | Rounding::Remainder))
    }

    pub fn state_bytes_per_element(&self) -> u64 {
        self.planes.iter().map(|plane| plane.coding.size()).sum()
    }

    /// A block's scales are bf16, and fill whole words so that no two threads write to one.
    pub fn scale_bytes_per_block(&self) -> u64 {
        let scales =
            self.planes.iter().filter(|plane| matches!(plane.coding, Coding::Block8(..))).count()
                as u64;
        (2 * scales).next_multiple_of(4)
    }

    /// Whether its tensors have, or may have, something in `role`.
    pub fn has(&self, role: Role) -> bool {
        let (form, program) = (&self.form, &self.rule.program);
        match role {
            Role::Param | Role::Grad | Role::Output => true,
            Role::State => !self.planes.is_empty(),
            Role::Scales => self.scale_bytes_per_block() > 0,
            Role::Average => form.stages.averages,
            Role::Input => program.input.is_some(),
            Role::Side => {
                form.factored || form.picks_rows || form.column_rates || program.orthogonalizes
            }
        }
    }

    /// What a row's length must be a multiple of, for no word or block to hold parts of two rows.
    pub fn row_multiple(&self) -> u64 {
        let views = [Some(self.form.param), Some(self.form.grad), self.form.copy]
            .into_iter()
            .flatten()
            .map(Coding::Float);
        let multiple = |coding| {
            if matches!(coding, Coding::Block8(..)) {
                BLOCK as u64
            } else {
                4 / Coding::size(coding)
            }
        };
        self.planes.iter().map(|plane| plane.coding).chain(views).map(multiple).fold(1, u64::max)
    }

    /// Bytes that an applied step reads and writes for each element. Tables and Muon's products
    /// are not counted.
    pub fn traffic(&self) -> (f64, f64) {
        let (form, program) = (&self.form, &self.rule.program);
        let when = |condition: bool, bytes: f64| if condition { bytes } else { 0.0 };
        let (param, grad) = (form.param.size() as f64, form.grad.size() as f64);
        let stash = when(self.plane(Plane::STASH).is_some(), param);
        let state = self.state_bytes_per_element() as f64 - stash
            + self.scale_bytes_per_block() as f64 / BLOCK as f64;
        let both_ways = when(form.stages.averages, 4.0) + when(program.orthogonalizes, 4.0);
        let inputs = param + grad + state + when(program.input.is_some(), 4.0);
        let measured =
            when(form.stages.skips || form.stages.clips_norm, grad) + when(form.factored, grad);
        let copy = form.copy.map_or(0.0, |dtype| dtype.size() as f64);
        (
            inputs + when(program.probes, inputs) + measured + both_ways,
            param + state + copy + when(form.stages.zeroes, grad) + both_ways,
        )
    }
}
