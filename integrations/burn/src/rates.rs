//! Gives the rates of Burn's schedulers to the recipe's groups.

use crate::members::Member;
use crate::{Error, Result};
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::ParamId;
use std::collections::HashMap;
use wgpu_optim::{DEFAULT_GROUP, Optimizer};

#[derive(Debug)]
pub(crate) struct Rates(Vec<Group>);

#[derive(Debug)]
struct Group {
    name: String,
    /// Its rate in the recipe, over the default group's.
    ratio: f64,
    members: Vec<usize>,
}

impl Rates {
    pub fn new(optimizer: &Optimizer, members: &[Member]) -> Result<Self> {
        let mut by_group = HashMap::<_, Vec<_>>::new();
        for (index, member) in members.iter().enumerate() {
            by_group.entry(optimizer.group_of(&member.name)?).or_default().push(index);
        }
        let base = optimizer.lr(DEFAULT_GROUP)?;
        let group = |(name, members): (&str, _)| {
            let rate = optimizer.lr(name)?;
            let ratio = if rate == base { 1.0 } else { rate / base };
            if !ratio.is_finite() {
                return Err(Error::Rate(format!(
                    "the recipe's own rate is 0, so that of group {name:?} is no multiple of it; give the recipe a rate above 0"
                )));
            }
            Ok(Group { name: name.into(), ratio, members })
        };
        by_group.into_iter().map(group).collect::<Result<_>>().map(Self)
    }

    pub fn apply(
        &self,
        optimizer: &mut Optimizer,
        lr: &ModuleLearningRate,
        members: &[Member],
        ids: &[ParamId],
    ) -> Result<()> {
        let rate = |index: usize| lr.lr_from_param(ids[index], Some(&members[index].name));
        for Group { name, ratio, members: indices } in &self.0 {
            let first = rate(indices[0]);
            let differs = |&&index: &&usize| rate(index).to_bits() != first.to_bits();
            if let Some(&other) = indices.iter().find(differs) {
                return Err(Error::Rate(format!(
                    "the scheduler gives {:?} and {:?} different rates, and the recipe has both in group {name:?}; add a `Recipe::group` for each group of the scheduler",
                    members[indices[0]].name, members[other].name
                )));
            }
            if optimizer.lr(name)? != first * ratio {
                optimizer.set_lr(name, first * ratio)?;
            }
        }
        Ok(())
    }
}
