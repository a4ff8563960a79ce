//! The cases that `wgpu-optim validate` runs.

use super::newton_cases::{self, SolverCase};
use super::workload::with_large_rate;
use super::{Layout, Sample, Shapes, compare, recipe_for};
use crate::rules::{self, Rule};
use crate::{Error, Gpu, LossScale, Preset, Result, Schedule};
use serde_json::json;

/// In f32, the largest miss over the largest move.
const EXACT_TOLERANCE: f64 = 2e-5;
/// In formats that round, the norm of the misses over the norm of the moves.
const ROUNDED_TOLERANCE: f64 = 0.1;

/// The measure of error that suits `preset`, and how much of it is allowed.
pub(super) fn standard(preset: Preset) -> (fn(&Sample) -> f64, f64) {
    if preset == Preset::F32 {
        (Sample::worst, EXACT_TOLERANCE)
    } else {
        (Sample::typical, ROUNDED_TOLERANCE)
    }
}

/// One comparison with the reference.
#[derive(Clone, Debug)]
pub struct Case {
    /// The rule's name, and any options that differ from its defaults.
    pub name: String,
    /// The formats.
    pub preset: Preset,
    /// The tensors' shapes.
    pub shapes: Shapes,
    /// Whether every stage is on, two steps have bad gradients, and the views are unaligned.
    pub all_stages: bool,
    pub(super) subject: Subject,
}

#[derive(Clone, Debug)]
pub(super) enum Subject {
    Rule(Box<dyn Rule>),
    Solver(SolverCase),
}

/// What a case found.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Finding {
    /// The error in the parameters, relative to how far they moved.
    pub params: f64,
    /// The largest error in any state, the average, the step counts or the gradient norm.
    pub state: f64,
    /// The largest error that passes.
    pub tolerance: f64,
    /// What that amounts to.
    pub verdict: Verdict,
}

/// Whether a case passed.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Verdict {
    /// Both errors are within the tolerance.
    Holds,
    /// One is not, or is not finite.
    Misses,
    /// The library refuses this rule in these formats, for the reason given.
    Refused(String),
}

/// The options that each rule's second case turns on.
fn other_options(name: &str) -> serde_json::Value {
    match name {
        "momentum" => json!({"dampening": 0.3, "lr_in_velocity": true}),
        "adagrad" => {
            json!({"lr_decay": 0.1, "initial_accumulator_value": 0.1, "eps": 1e-4, "eps_in_sqrt": true})
        }
        "rmsprop" => {
            json!({"alpha": 0.9, "momentum": 0.8, "centered": true, "eps": 1e-4, "eps_in_sqrt": true})
        }
        "adam" => json!({"maximize": true, "eps": 1e-4, "eps_in_sqrt": true}),
        "adamw" | "lion" => json!({"cautious": true}),
        "amsgrad" => json!({"betas": [0.8, 0.7]}),
        "nadam" | "radam" => json!({"decoupled_weight_decay": true}),
        "asgd" => json!({"t0": 2.0, "lambd": 0.1}),
        "adamw_schedule_free" => json!({"warmup_steps": 3, "r": 1.0}),
        "lars" => json!({"nesterov": true}),
        "muon" => json!({"nesterov": false, "ns_steps": 4, "adjust_lr_fn": "match_rms_adamw"}),
        _ => json!({}),
    }
}

/// For each rule, or the one named: its defaults and its other options at awkward sizes, and its
/// defaults on `large`, if that is given. The methods `newton`, `newton_cg` and `lbfgs` follow.
pub fn cases(only: Option<&str>, preset: Preset, large: Option<&Shapes>) -> Result<Vec<Case>> {
    let solvers = newton_cases::cases(only, preset, large)?;
    only.filter(|_| solvers.is_empty()).map(rules::by_name).transpose()?;
    let (awkward, mut cases) = ("awkward".parse::<Shapes>()?, Vec::new());
    for (name, rule) in rules::all()
        .into_iter()
        .filter(|(name, _)| only.is_none_or(|only| only.eq_ignore_ascii_case(name)))
    {
        let rule = with_large_rate(&*rule)?;
        let case = |name: &str, rule, shapes: &Shapes, all_stages| Case {
            name: name.into(),
            subject: Subject::Rule(rule),
            preset,
            shapes: shapes.clone(),
            all_stages,
        };
        let mut options = other_options(name).as_object().cloned().unwrap_or_default();
        // Centering is refused in rounded state, and the rule's other options still need a case.
        if preset != Preset::F32 {
            options.remove("centered");
        }
        let label = options
            .iter()
            .filter(|(_, value)| **value == true)
            .fold(name.to_owned(), |label, (option, _)| format!("{label} +{option}"));
        options.extend(
            rule.options()?
                .contains_key("weight_decay")
                .then(|| ("weight_decay".into(), 0.002.into())),
        );
        cases.push(case(name, rule.clone(), &awkward, false));
        cases.push(case(&label, rule.with_options(&options)?, &awkward, true));
        cases.extend(large.map(|large| case(name, rule, large, false)));
    }
    cases.extend(solvers);
    Ok(cases)
}

impl Case {
    /// Runs the case on `gpu` and on the CPU.
    pub async fn run(&self, gpu: &Gpu) -> Result<Finding> {
        let params = self.shapes.params();
        let rule = match &self.subject {
            Subject::Rule(rule) => rule,
            Subject::Solver(case) => return case.run(gpu, params).await,
        };
        let mut recipe = recipe_for(rule.clone()).storage(self.preset);
        if self.all_stages {
            let scale =
                LossScale { init_scale: 1024.0, growth_interval: 3, ..LossScale::default() };
            // Gradients are about 0.27 in size after clamping, so this norm clips every step.
            recipe = recipe
                .loss_scale(scale)
                .clip_value(0.9)
                .clip_norm(0.2 * (params as f64).sqrt())
                .ema(0.8)
                .zero_grad(true);
            recipe = recipe.schedule(Schedule::warmup(2).then(Schedule::cosine(10, 0.5)));
        }
        // Layouts do not depend on the rule, so one rule stands for all in separate buffers.
        let layout = match self.name.as_str() {
            _ if self.all_stages => Layout::Unaligned,
            "nesterov" => Layout::Separate,
            _ => Layout::Arena,
        };
        let tensors = layout.allocate(gpu, &self.shapes, self.preset.dtype())?;
        let poison = |step, index, grad: &mut [f32]| match (step, index, grad.last_mut()) {
            (0, 3, Some(last)) if self.all_stages => *last = f32::NAN,
            (4, 13, Some(last)) if self.all_stages => *last = f32::NEG_INFINITY,
            _ => {}
        };
        let (measure, tolerance) = standard(self.preset);
        match compare(gpu, &recipe, &tensors, if params < 100_000 { 9 } else { 2 }, poison).await {
            Ok(errors) => {
                let [params, state] = errors.by(measure);
                let verdict = if params <= tolerance && state <= tolerance {
                    Verdict::Holds
                } else {
                    Verdict::Misses
                };
                Ok(Finding { params, state, tolerance, verdict })
            }
            Err(refusal @ Error::UnsuitableFormat { .. }) => Ok(Finding {
                params: 0.0,
                state: 0.0,
                tolerance,
                verdict: Verdict::Refused(refusal.to_string()),
            }),
            Err(error) => Err(error),
        }
    }
}
