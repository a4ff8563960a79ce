//! What a benchmark runs.

use super::{Layout, Shapes};
use crate::plan::{ByRole, Role};
use crate::rules::{AdamW, Rule};
use crate::shader::{Class, Form, RuleSource, TilePass, Variant};
use crate::{Error, LossScale, Preset, Recipe, Result, Tuning};

/// A recipe that trains any shapes with `rule`. Where that is for matrices only, AdamW takes the
/// other tensors and the embedding tables.
pub fn recipe_for(rule: Box<dyn Rule>) -> Recipe {
    if !rule.define().program.orthogonalizes {
        return Recipe::new(rule);
    }
    let rest = AdamW { lr: 0.05, ..AdamW::default() };
    Recipe::new(rule).group(
        "rest",
        |name, shape| shape.len() != 2 || name.starts_with("embedding"),
        rest,
    )
}

/// `rule` with a rate that moves parameters much further than they are rounded.
pub(super) fn with_large_rate(rule: &dyn Rule) -> Result<Box<dyn Rule>> {
    rule.with_lr(match rule.name() {
        "adadelta" => 10.0,
        "lars" => 300.0,
        "adafactor" | "lamb" | "muon" => 0.4,
        "sgd" | "asgd" => 0.2,
        _ => 0.05,
    })
}

/// The share of rows that each step updates, and how they are given.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Picking {
    /// As [`Rows::Mask`](crate::Rows::Mask).
    Mask(f64),
    /// As [`Rows::List`](crate::Rows::List).
    List(f64),
}

impl std::str::FromStr for Picking {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_lowercase();
        match lower.split_once(':').map(|(kind, share)| {
            (kind, share.parse().ok().filter(|share| *share > 0.0 && *share <= 1.0))
        }) {
            Some(("mask", Some(share))) => Ok(Self::Mask(share)),
            Some(("list", Some(share))) => Ok(Self::List(share)),
            _ => Err(Error::option(
                "the benchmark",
                "rows",
                format!("is {text:?}; use mask:SHARE or list:SHARE, with a share in (0, 1]"),
            )),
        }
    }
}

/// A rule, its stages and its tensors.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The name to report.
    pub name: String,
    /// The rule. The benchmark sets its rate.
    pub rule: Box<dyn Rule>,
    /// The tensors' shapes.
    pub shapes: Shapes,
    /// The formats.
    pub preset: Preset,
    /// Where the tensors lie.
    pub layout: Layout,
    /// Turns off the check for non-finite gradients.
    pub bare: bool,
    /// A fixed loss scale.
    pub loss_scale: Option<f64>,
    /// As in the recipe.
    pub clip_norm: Option<f64>,
    /// As in the recipe.
    pub ema: Option<f64>,
    /// Gives each tensor a group of its own.
    pub group_per_tensor: bool,
    /// Gives every tensor its views anew before each step.
    pub rebind: bool,
    /// Updates only some rows.
    pub picking: Option<Picking>,
    /// The kernels' shape.
    #[doc(hidden)]
    pub tuning: Tuning,
}

impl Workload {
    /// The default step of the rule called `name`, in f32, in an arena.
    pub fn new(name: &str, shapes: Shapes) -> Result<Self> {
        Ok(Self {
            name: name.to_lowercase(),
            rule: crate::rules::by_name(name)?,
            shapes,
            preset: Preset::F32,
            layout: Layout::Arena,
            bare: false,
            loss_scale: None,
            clip_norm: None,
            ema: None,
            group_per_tensor: false,
            rebind: false,
            picking: None,
            tuning: Tuning::default(),
        })
    }

    /// Without the groups for single tensors, which change no result.
    pub(super) fn recipe(&self) -> Result<Recipe> {
        let mut recipe = recipe_for(with_large_rate(&*self.rule)?)
            .storage(self.preset)
            .skip_non_finite(!self.bare)
            .tuning(self.tuning);
        (recipe.stages.loss_scale, recipe.stages.clip_norm, recipe.stages.ema) =
            (self.loss_scale.map(LossScale::fixed), self.clip_norm, self.ema);
        Ok(recipe)
    }

    /// The WGSL of the update kernel for aligned vectors, or with `measure`, of the pass before it.
    pub fn shader(&self, measure: bool) -> Result<String> {
        let (recipe, dtype) = (self.recipe()?, self.preset.dtype());
        let rule = RuleSource::new(&recipe.definitions()?[0].program)?;
        let form = Form {
            storage: self.preset.into(),
            param: dtype,
            grad: dtype,
            stages: (&recipe.stages).into(),
            tuning: self.tuning,
            ..Form::default()
        };
        let class = Class::new(rule.into(), form)?;
        let homes = ByRole::from_fn(|role| {
            (if measure { role == Role::Grad } else { role != Role::Output && class.has(role) })
                .then_some(role)
        });
        Ok(class
            .tile_kernel(
                if measure { TilePass::Measure } else { TilePass::Update },
                Variant { homes, narrow: false, banks: 1, team_size: self.tuning.workgroup_size },
            )
            .text)
    }
}
