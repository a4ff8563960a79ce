//! How the examples train with each rule.

use super::model::HIDDEN;
use wgpu_optim::rules::{self, AdamW, Muon, Rprop, ScheduleFreeAdamW};
use wgpu_optim::{Recipe, Result, Schedule};

/// The batch size that the rates suit. Smaller batches are noisier, and get smaller rates.
const USUAL_BATCH: usize = 32;

/// A rate that suits these small models.
fn usual_rate(rule: &str) -> f64 {
    match rule {
        "lars" => 4.0,
        "adadelta" => 3.0,
        "sgd" | "asgd" => 0.7,
        "momentum" | "nesterov" => 0.1,
        "adagrad" | "adafactor" => 0.07,
        "adamax" | "radam" | "muon" | "adamw_schedule_free" => 0.02,
        "rmsprop" => 0.005,
        "lion" | "rprop" | "sophia" => 0.002,
        _ => 0.01,
    }
}

/// Trains for `steps` with the rule called `name`: a warm-up, a cosine decay, and clipping.
pub fn recipe(name: &str, lr: Option<f64>, batch: usize, steps: u64) -> Result<Recipe> {
    let calm = (batch as f64 / USUAL_BATCH as f64).sqrt().min(1.0);
    let lr = lr.unwrap_or(calm * usual_rate(&name.to_lowercase()));
    let rule = rules::by_name(name)?.with_lr(lr)?;

    let warmup = steps.div_ceil(20);
    let decay = match rule.downcast::<ScheduleFreeAdamW>() {
        Some(_) => Schedule::constant(),
        None => Schedule::cosine((steps - warmup).max(1), 0.01),
    };
    let recipe = if rule.downcast::<Muon>().is_some() {
        let is_hidden_matrix =
            |name: &str, shape: &[usize]| name.starts_with(HIDDEN) && shape.len() == 2;
        let rest = AdamW { lr: calm * usual_rate("adamw"), ..AdamW::default() };
        Recipe::new(rest).group("hidden matrices", is_hidden_matrix, rule)
    } else if let Some(&rprop) = rule.downcast::<Rprop>() {
        // Mini-batches flip signs at random, which would shrink every step to nothing.
        Recipe::new(Rprop { step_sizes: (lr / 2.0, lr * 10.0), ..rprop })
    } else {
        Recipe::new(rule)
    };
    Ok(recipe.schedule(Schedule::warmup(warmup).then(decay)).clip_norm(1.0))
}
