//! The update rules. Names, options and defaults follow `torch.optim` wherever it has the rule.
//!
//! Below, `p` is the parameter, `g` its gradient and `t` the tensor's count of applied steps, from 1.
//! State starts at zero unless a rule says otherwise.

mod adadelta;
mod adafactor;
mod adagrad;
mod adam;
mod adamax;
mod ademamix;
mod asgd;
mod definition;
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

pub use definition::Definition;
pub(crate) use definition::{MOST_SCALARS, Program, Slot};
pub use muon::AdjustLr;

use crate::{Error, Result};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::any::Any;

/// Calls `$macro` with every built-in rule. A line here makes a rule known to the command, to
/// traces and to the reference.
macro_rules! with_built_in_rules {
    ($macro:ident) => {
        $macro! {
            sgd::Sgd,
            adagrad::Adagrad,
            rmsprop::RmsProp,
            adadelta::Adadelta,
            adam::Adam,
            adam::AdamW,
            adamax::Adamax,
            nadam::NAdam,
            radam::RAdam,
            asgd::Asgd,
            rprop::Rprop,
            lion::Lion,
            ademamix::AdEMAMix,
            schedule_free::ScheduleFreeAdamW,
            sophia::Sophia,
            lamb::Lamb,
            lars::Lars,
            adafactor::Adafactor,
            muon::Muon,
        }
    };
}
pub(crate) use with_built_in_rules;

macro_rules! export {
    ($($module:ident::$rule:ident,)*) => {
        $(pub use $module::$rule;)*

        fn defaults() -> Vec<Box<dyn Rule>> {
            vec![$($rule::default().into()),*]
        }
    };
}
with_built_in_rules!(export);

/// Options by name, as in a trace or a checkpoint.
pub type Options = serde_json::Map<String, Value>;

/// An update rule with its options. To write your own, implement this for a struct that derives
/// `Clone`, `Debug`, `Serialize` and `Deserialize`; see [`Definition`].
pub trait Rule: RuleData {
    /// The rule's WGSL, options and state.
    fn define(&self) -> Definition;
}

/// What the library needs of a boxed rule. The four derives provide it.
#[doc(hidden)]
pub trait RuleData: Any + std::fmt::Debug + Send + Sync {
    fn boxed(&self) -> Box<dyn Rule>;
    fn to_json(&self) -> serde_json::Result<Value>;
    fn parse(&self, options: Value) -> serde_json::Result<Box<dyn Rule>>;
}

impl<R: Rule + Clone + Serialize + DeserializeOwned> RuleData for R {
    fn boxed(&self) -> Box<dyn Rule> {
        Box::new(self.clone())
    }

    fn to_json(&self) -> serde_json::Result<Value> {
        serde_json::to_value(self)
    }

    fn parse(&self, options: Value) -> serde_json::Result<Box<dyn Rule>> {
        Ok(Box::new(serde_json::from_value::<R>(options)?))
    }
}

impl<R: Rule> From<R> for Box<dyn Rule> {
    fn from(rule: R) -> Self {
        Box::new(rule)
    }
}

impl Clone for Box<dyn Rule> {
    fn clone(&self) -> Self {
        self.boxed()
    }
}

impl dyn Rule {
    /// The rule's name, such as `adamw`.
    pub fn name(&self) -> &'static str {
        self.define().program.name
    }

    /// The rule as its own type, if that is `R`.
    pub fn downcast<R: Rule>(&self) -> Option<&R> {
        (self as &dyn Any).downcast_ref()
    }

    /// Every option by name.
    pub fn options(&self) -> Result<Options> {
        match self.to_json() {
            Ok(Value::Object(options)) => Ok(options),
            _ => Err(Error::option(
                self.name(),
                "options",
                "must serialize as a struct with named fields",
            )),
        }
    }

    /// A copy with some options replaced.
    pub fn with_options(&self, changes: &Options) -> Result<Box<dyn Rule>> {
        let (mut options, mut rule) = (self.options()?, self.boxed());
        // One at a time, since serde's errors do not name the field.
        for (name, value) in changes {
            if !options.contains_key(name) {
                return Err(Error::unknown("option", name, options.keys().map(String::as_str)));
            }
            options.insert(name.clone(), value.clone());
            let parsed = self.parse(options.clone().into());
            rule = parsed.map_err(|error| {
                Error::option(self.name(), name, format!("cannot be {value}: {error}"))
            })?;
        }
        Ok(rule)
    }

    /// A copy with another rate.
    pub fn with_lr(&self, lr: f64) -> Result<Box<dyn Rule>> {
        // JSON has no NaN or infinity, so they are refused here.
        if !lr.is_finite() {
            return Err(Error::option(self.name(), "lr", format!("is {lr}; use a finite number")));
        }
        self.with_options(&Options::from_iter([("lr".into(), lr.into())]))
    }
}

/// Every built-in rule with its defaults, by name. `momentum`, `nesterov` and `amsgrad` name the
/// usual settings of SGD and Adam.
pub fn all() -> Vec<(&'static str, Box<dyn Rule>)> {
    let momentum = Sgd { momentum: 0.9, ..Sgd::default() };
    let mut rules = Vec::new();
    for rule in defaults() {
        let name = rule.name();
        rules.push((name, rule));
        match name {
            "sgd" => rules.extend([
                ("momentum", momentum.into()),
                ("nesterov", Sgd { nesterov: true, ..momentum }.into()),
            ]),
            "adamw" => rules.push(("amsgrad", Adam { amsgrad: true, ..Adam::default() }.into())),
            _ => {}
        }
    }
    rules
}

/// The entry of [`all`] with this name, in any letter case.
pub fn by_name(name: &str) -> Result<Box<dyn Rule>> {
    let mut rules = all();
    match rules.iter().position(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some(index) => Ok(rules.swap_remove(index).1),
        None => Err(Error::unknown("rule", name, rules.iter().map(|(name, _)| *name))),
    }
}
