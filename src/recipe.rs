//! Everything about training that does not depend on a device: rules, groups, stages and schedule.

use crate::rules::{Definition, Rule};
use crate::{Error, Result, Schedule, Storage, Tuning};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// The name of the group that holds the tensors that no other group takes.
pub const DEFAULT_GROUP: &str = "default";

/// How to train. One recipe builds an [`Optimizer`](crate::Optimizer), or the
/// [reference](crate::reference::Optimizer) that checks it. Mistakes in it are reported then.
///
/// ```
/// use wgpu_optim::{Recipe, Schedule, rules::AdamW};
///
/// let adamw = AdamW { lr: 3e-4, weight_decay: 0.1, ..AdamW::default() };
/// let recipe = Recipe::new(adamw)
///     .group("no decay", |_name, shape| shape.len() < 2, AdamW { weight_decay: 0.0, ..adamw })
///     .schedule(Schedule::warmup(100).then(Schedule::cosine(900, 0.1)))
///     .clip_norm(1.0);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Recipe {
    pub(crate) groups: Vec<Group>,
    pub(crate) stages: Stages,
    pub(crate) schedule: Schedule,
    pub(crate) seed: u32,
    pub(crate) tuning: Tuning,
    storage: Storage,
    group_storage: HashMap<String, Storage>,
}

#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub name: String,
    pub rule: Box<dyn Rule>,
    members: Members,
}

type Predicate = dyn Fn(&str, &[usize]) -> bool + Send + Sync;

#[derive(Clone)]
enum Members {
    Named(Vec<String>),
    Matching(Arc<Predicate>),
}

impl std::fmt::Debug for Members {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Named(names) => names.fmt(formatter),
            Self::Matching(_) => formatter.write_str("a predicate"),
        }
    }
}

/// What a step does around the rule. Set these through [`Recipe`]; their numbers can change later
/// through [`Optimizer::edit_stages`](crate::Optimizer::edit_stages).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stages {
    /// See [`Recipe::loss_scale`].
    pub loss_scale: Option<LossScale>,
    /// See [`Recipe::skip_non_finite`].
    pub skip_non_finite: bool,
    /// See [`Recipe::max_skips_in_a_row`].
    pub max_skips_in_a_row: u32,
    /// See [`Recipe::clip_value`].
    pub clip_value: Option<f64>,
    /// See [`Recipe::clip_norm`].
    pub clip_norm: Option<f64>,
    /// See [`Recipe::ema`].
    pub ema: Option<f64>,
    /// See [`Recipe::zero_grad`].
    pub zero_grad: bool,
}

/// The factor by which the backward pass multiplies the loss, so that small gradients survive in
/// f16. The default is PyTorch's `GradScaler`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LossScale {
    /// The scale at the first step. Default `65536`.
    pub init_scale: f64,
    /// Multiplies the scale after `growth_interval` applied steps in a row. Default `2`.
    pub growth_factor: f64,
    /// Multiplies the scale after a skipped step. Default `0.5`.
    pub backoff_factor: f64,
    /// Default `2000`.
    pub growth_interval: u32,
}

impl Default for LossScale {
    fn default() -> Self {
        Self { init_scale: 65536.0, growth_factor: 2.0, backoff_factor: 0.5, growth_interval: 2000 }
    }
}

impl LossScale {
    /// The range in which the scale is kept, so that it and its inverse stay ordinary numbers.
    pub(crate) const RANGE: std::ops::RangeInclusive<f64> =
        1.0 / (1u64 << 60) as f64..=(1u64 << 60) as f64;

    /// A scale that never changes.
    pub fn fixed(scale: f64) -> Self {
        Self { init_scale: scale, growth_factor: 1.0, backoff_factor: 1.0, ..Self::default() }
    }
}

impl Stages {
    /// Whether a step reads the gradients once before the update.
    pub(crate) fn measures(&self) -> bool {
        self.skip_non_finite || self.clip_norm.is_some()
    }

    pub(crate) fn scale_is_dynamic(&self) -> bool {
        self.loss_scale
            .is_some_and(|scale| scale.growth_factor != 1.0 || scale.backoff_factor != 1.0)
    }

    /// The loss scale at the first step.
    pub(crate) fn first_scale(&self) -> f64 {
        self.loss_scale.map_or(1.0, |scale| scale.init_scale)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let scale = self.loss_scale.unwrap_or(LossScale::fixed(1.0));
        let check = |option, value: Option<f64>, holds: fn(f64) -> bool, range| match value
            .filter(|&value| !(value.is_finite() && holds(value)))
        {
            Some(value) => {
                Err(Error::option("the recipe", option, format!("is {value}; use {range}")))
            }
            None => Ok(()),
        };
        let (positive, above_zero) = (|value| value > 0.0, "a finite value above 0");
        check("clip_value", self.clip_value, positive, above_zero)?;
        check("clip_norm", self.clip_norm, positive, above_zero)?;
        check("ema", self.ema, |decay| (0.0..1.0).contains(&decay), "a value in [0, 1)")?;
        check("max_skips_in_a_row", Some(self.max_skips_in_a_row.into()), positive, "1 or more")?;
        let in_range = |scale| LossScale::RANGE.contains(&scale);
        check("init_scale", Some(scale.init_scale), in_range, "a value from 2^-60 to 2^60")?;
        let grows = |factor| (1.0..=1e9).contains(&factor);
        check("growth_factor", Some(scale.growth_factor), grows, "a value from 1 to 1e9")?;
        let shrinks = |factor| factor > 0.0 && factor <= 1.0;
        check("backoff_factor", Some(scale.backoff_factor), shrinks, "a value in (0, 1]")?;
        check("growth_interval", Some(scale.growth_interval.into()), positive, "1 or more")?;
        if !self.skip_non_finite && self.scale_is_dynamic() {
            return Err(Error::option(
                "the recipe",
                "loss_scale",
                "is dynamic, which needs the check for non-finite gradients; keep the check, or fix the scale",
            ));
        }
        Ok(())
    }
}

impl Recipe {
    /// Trains every tensor with `rule` at a constant rate, in f32, and skips steps whose gradients
    /// are not finite.
    pub fn new(rule: impl Into<Box<dyn Rule>>) -> Self {
        Self {
            groups: vec![Group {
                name: DEFAULT_GROUP.into(),
                rule: rule.into(),
                members: Members::Named(Vec::new()),
            }],
            stages: Stages {
                loss_scale: None,
                skip_non_finite: true,
                max_skips_in_a_row: 50,
                clip_value: None,
                clip_norm: None,
                ema: None,
                zero_grad: false,
            },
            schedule: Schedule::constant(),
            seed: 0,
            tuning: Tuning::default(),
            storage: Storage::default(),
            group_storage: HashMap::new(),
        }
    }

    /// Trains the tensors whose name and shape satisfy `takes` with other options or another rule.
    /// Where several groups would take a tensor, the first does.
    pub fn group(
        mut self,
        name: &str,
        takes: impl Fn(&str, &[usize]) -> bool + Send + Sync + 'static,
        rule: impl Into<Box<dyn Rule>>,
    ) -> Self {
        self.groups.push(Group {
            name: name.into(),
            rule: rule.into(),
            members: Members::Matching(Arc::new(takes)),
        });
        self
    }

    /// As [`group`](Self::group), for a list of tensors. A list wins over a predicate. Listing a
    /// tensor that does not exist, or one in two groups, is an error.
    pub fn group_of(
        mut self,
        name: &str,
        tensors: impl IntoIterator<Item = impl Into<String>>,
        rule: impl Into<Box<dyn Rule>>,
    ) -> Self {
        let members = Members::Named(tensors.into_iter().map(Into::into).collect());
        self.groups.push(Group { name: name.into(), rule: rule.into(), members });
        self
    }

    /// Multiplies every group's rate by a factor that depends on the step.
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// Divides the gradients by the scale in [`Optimizer::loss_scale`](crate::Optimizer::loss_scale).
    pub fn loss_scale(mut self, scale: LossScale) -> Self {
        self.stages.loss_scale = Some(scale);
        self
    }

    /// Whether a step with any NaN or infinite gradient is skipped whole. It is on by default, and
    /// costs one read of the gradients. Off, such gradients reach the rule, as in plain PyTorch.
    pub fn skip_non_finite(mut self, on: bool) -> Self {
        self.stages.skip_non_finite = on;
        self
    }

    /// After this many skipped steps in a row, `step` soon returns [`Error::TooManySkips`]. The
    /// default, 50, leaves a dynamic loss scale room to back off.
    pub fn max_skips_in_a_row(mut self, count: u32) -> Self {
        self.stages.max_skips_in_a_row = count;
        self
    }

    /// Clamps each unscaled gradient to `±limit`.
    pub fn clip_value(mut self, limit: f64) -> Self {
        self.stages.clip_value = Some(limit);
        self
    }

    /// Multiplies the gradients by `min(1, limit / (norm + 1e-6))`, with the norm taken over all
    /// tensors after unscaling and clamping.
    pub fn clip_norm(mut self, limit: f64) -> Self {
        self.stages.clip_norm = Some(limit);
        self
    }

    /// Keeps an f32 moving average of the weights: `average += (1 − decay)·(p − average)` after each
    /// applied step. It starts at the weights before the first.
    pub fn ema(mut self, decay: f64) -> Self {
        self.stages.ema = Some(decay);
        self
    }

    /// Whether each step, applied or skipped, leaves the gradients at zero. It is off by default.
    pub fn zero_grad(mut self, on: bool) -> Self {
        self.stages.zero_grad = on;
        self
    }

    /// How state and 16-bit parameters are stored. It takes a [`Preset`](crate::Preset) too.
    pub fn storage(self, storage: impl Into<Storage>) -> Self {
        Self { storage: storage.into(), ..self }
    }

    /// As [`storage`](Self::storage), for one group.
    pub fn group_storage(mut self, group: &str, storage: impl Into<Storage>) -> Self {
        self.group_storage.insert(group.into(), storage.into());
        self
    }

    /// Seeds stochastic rounding. The default is 0.
    pub fn seed(self, seed: u32) -> Self {
        Self { seed, ..self }
    }

    /// The kernels' shape, for sweeps on new hardware.
    #[doc(hidden)]
    pub fn tuning(self, tuning: Tuning) -> Self {
        Self { tuning, ..self }
    }

    pub(crate) fn storage_of(&self, group: usize) -> Storage {
        self.group_storage.get(&self.groups[group].name).copied().unwrap_or(self.storage)
    }

    pub(crate) fn group_index(&self, name: &str) -> Result<usize> {
        let names = || self.groups.iter().map(|group| group.name.as_str());
        names()
            .position(|known| known == name)
            .ok_or_else(|| Error::unknown("group", name, names()))
    }

    /// Checks the recipe, and defines each group's rule.
    pub(crate) fn definitions(&self) -> Result<Vec<Definition>> {
        self.stages.check()?;
        self.schedule.check()?;
        self.tuning.check()?;
        let mut names = HashSet::new();
        if let Some(group) = self.groups.iter().find(|group| !names.insert(&group.name)) {
            return Err(Error::DuplicateName { kind: "group", name: group.name.clone() });
        }
        if let Some(unknown) = self.group_storage.keys().find(|name| !names.contains(name)) {
            self.group_index(unknown)?;
        }
        self.groups.iter().map(|group| group.rule.define().checked(&group.name)).collect()
    }

    /// The group of each tensor, given as a name and a shape, and each name's index.
    pub(crate) fn assign(
        &self,
        tensors: &[(&str, &[usize])],
    ) -> Result<(Vec<usize>, HashMap<String, usize>)> {
        let mut by_name = HashMap::with_capacity(tensors.len());
        for (index, (name, _)) in tensors.iter().enumerate() {
            if by_name.insert(name.to_string(), index).is_some() {
                return Err(Error::DuplicateName { kind: "tensor", name: name.to_string() });
            }
        }
        let mut assigned = vec![None; tensors.len()];
        let mut predicates = Vec::new();
        for (group, Group { members, .. }) in self.groups.iter().enumerate() {
            match members {
                Members::Matching(takes) => predicates.push((group, takes)),
                Members::Named(names) => {
                    for name in names {
                        let index = by_name.get(name).ok_or_else(|| {
                            Error::unknown("tensor", name, tensors.iter().map(|tensor| tensor.0))
                        })?;
                        if assigned[*index].replace(group).is_some_and(|other| other != group) {
                            return Err(Error::unsupported(
                                name,
                                "is listed in two groups; list it in one",
                            ));
                        }
                    }
                }
            }
        }
        let matching = |(name, shape)| {
            predicates.iter().find(|(_, takes)| takes(name, shape)).map_or(0, |found| found.0)
        };
        let groups = assigned
            .into_iter()
            .zip(tensors)
            .map(|(listed, &tensor)| listed.unwrap_or_else(|| matching(tensor)));
        Ok((groups.collect(), by_name))
    }
}
