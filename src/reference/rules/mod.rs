//! The f64 twin of each rule, in the form of its paper.

mod adadelta;
mod adafactor;
mod adagrad;
mod adam;
mod adamax;
mod ademamix;
mod asgd;
mod lamb;
mod lars;
mod lion;
mod muon;
mod nadam;
mod radam;
mod rmsprop;
mod rprop;
mod schedule_free;
mod sgd;
mod sophia;

use super::{Step, Twin};
use crate::rules::{self, Rule, with_built_in_rules};

macro_rules! find_twin {
    ($($module:ident::$rule:ident,)*) => {
        /// The twin of `rule`, if it is built in.
        pub(super) fn built_in(rule: &dyn Rule) -> Option<&dyn Twin> {
            None$(.or_else(|| super::twin_of::<rules::$rule>(rule)))*
        }
    };
}
with_built_in_rules!(find_twin);

pub(super) fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}

/// Unlike `signum`, 0 at 0.
fn sign(value: f64) -> f64 {
    if value == 0.0 { 0.0 } else { value.signum() }
}

fn root_with_eps(value: f64, eps: f64, eps_in_sqrt: bool) -> f64 {
    if eps_in_sqrt { (value + eps).sqrt() } else { value.sqrt() + eps }
}

/// Applies weight decay to the parameter if `decoupled`, and otherwise to the returned gradient.
fn decayed(p: &mut f64, g: f64, lr: f64, weight_decay: f64, decoupled: bool) -> f64 {
    if decoupled {
        *p *= 1.0 - lr * weight_decay;
        return g;
    }
    g + weight_decay * *p
}

/// Decays the parameters and moves them. Each move is a direction, and whether the gradient agrees.
fn descend(step: &mut Step, lr: f64, weight_decay: f64, moves: Vec<(f64, bool)>, cautious: bool) {
    let share = moves.iter().filter(|(_, agrees)| *agrees).count() as f64 / moves.len() as f64;
    step.each_with(moves, lr, [], |(direction, agrees), p, lr, []| {
        let factor = if cautious { f64::from(agrees) / share.max(1e-3) } else { 1.0 };
        *p = *p * (1.0 - lr * weight_decay) - lr * factor * direction;
    });
}

/// `terms` pairs each parameter with its update.
fn trust_ratio(terms: &[(f64, f64)], coefficient: f64, eps: f64) -> f64 {
    let (values, update) =
        (norm(terms.iter().map(|term| term.0)), norm(terms.iter().map(|term| term.1)));
    if values == 0.0 || update == 0.0 { 1.0 } else { coefficient * values / (update + eps) }
}
