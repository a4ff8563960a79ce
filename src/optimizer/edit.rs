//! What may change between steps. Steps recorded earlier are not affected, and nothing is compiled
//! again for a new number.

use super::{Monitor, Optimizer};
use crate::rules::{Definition, Rule};
use crate::shader::{Form, StageSwitches, abi};
use crate::tensor::check_disjoint;
use crate::{Error, Result, Stages, Tensor, Weights};

impl Optimizer {
    pub(crate) fn group_index(&self, group: &str) -> Result<usize> {
        self.group_by_name.get(group).copied().map_or_else(|| self.recipe.group_index(group), Ok)
    }

    /// The names of the groups, starting with [`DEFAULT_GROUP`](crate::DEFAULT_GROUP).
    pub fn groups(&self) -> impl ExactSizeIterator<Item = &str> {
        self.recipe.groups.iter().map(|group| group.name.as_str())
    }

    /// The name of the group that holds a tensor.
    pub fn group_of(&self, tensor: &str) -> Result<&str> {
        Ok(&self.recipe.groups[self.entry(tensor)?.group].name)
    }

    /// A group's rule, with its options as they are now.
    pub fn rule(&self, group: &str) -> Result<&dyn Rule> {
        Ok(&*self.recipe.groups[self.group_index(group)?].rule)
    }

    /// Changes a group's numeric options. After an error they are as they were.
    ///
    /// ```no_run
    /// # use wgpu_optim::{DEFAULT_GROUP, rules::AdamW};
    /// # fn edit(optimizer: &mut wgpu_optim::Optimizer) -> wgpu_optim::Result<()> {
    /// optimizer.edit_rule(DEFAULT_GROUP, |adamw: &mut AdamW| adamw.betas.0 = 0.85)
    /// # }
    /// ```
    pub fn edit_rule<R: Rule + Clone>(
        &mut self,
        group: &str,
        edit: impl FnOnce(&mut R),
    ) -> Result<()> {
        let current = self.rule(group)?;
        let mut rule = current.downcast::<R>().cloned().ok_or_else(|| {
            Error::option(
                format!("group {group:?}"),
                "rule",
                format!("is {}, not {}", current.name(), std::any::type_name::<R>()),
            )
        })?;
        edit(&mut rule);
        self.set_rule(group, rule)
    }

    /// As [`edit_rule`](Self::edit_rule), with all the options at once.
    pub fn set_rule(&mut self, group: &str, rule: impl Into<Box<dyn Rule>>) -> Result<()> {
        let (group, rule) = (self.group_index(group)?, rule.into());
        let definition = self.define_replacement(group, &*rule)?;
        self.replace_rule(group, rule, definition);
        Ok(())
    }

    /// A group's rate, whatever its rule. The next step multiplies it by
    /// [`lr_factor`](Self::lr_factor).
    pub fn lr(&self, group: &str) -> Result<f64> {
        Ok(self.definitions[self.group_index(group)?].lr)
    }

    /// Sets a group's rate, whatever its rule.
    pub fn set_lr(&mut self, group: &str, lr: f64) -> Result<()> {
        self.set_rule(group, self.rule(group)?.with_lr(lr)?)
    }

    /// Sets a factor on every group's rate, on top of the schedule's. It starts at 1.
    pub fn set_lr_factor(&mut self, factor: f64) -> Result<()> {
        self.lr_factor = check_lr_factor(factor)?;
        Ok(())
    }

    /// The whole factor on the groups' rates for the next step: the schedule's, times the one set.
    pub fn lr_factor(&self) -> Result<f64> {
        check_lr_factor(self.lr_factor * self.position.factor(&self.recipe.schedule)?)
    }

    /// How many steps were recorded, which is the next step's place in the schedule.
    pub fn schedule_step(&self) -> u64 {
        self.position.step
    }

    /// Gives a [plateau](crate::Schedule::plateau) schedule the latest validation metric. Other
    /// schedules ignore it.
    pub fn report_metric(&mut self, metric: f64) {
        self.position.report(&self.recipe.schedule, metric);
    }

    /// Changes the numbers of the stages that the recipe turned on, such as the clipping norm.
    pub fn edit_stages(&mut self, edit: impl FnOnce(&mut Stages)) -> Result<()> {
        let mut stages = self.recipe.stages;
        edit(&mut stages);
        self.check_stages(&stages)?;
        self.recipe.stages = stages;
        Ok(())
    }

    /// Stops or resumes a tensor's steps. While it is frozen, its values, state and step count stay
    /// as they are, and its gradient is left out of the norm and the check. Checkpoints do not
    /// record this. A frozen tensor keeps its state's memory, so leave out any that never trains.
    pub fn set_frozen(&mut self, tensor: &str, frozen: bool) -> Result<()> {
        let index = self.index_of(tensor)?;
        if std::mem::replace(&mut self.entries[index].frozen, frozen) != frozen {
            self.cache.members_changed();
        }
        Ok(())
    }

    /// Gives some tensors new views, matched by name. A gradient or a destination may come or go;
    /// the shape, the types and the other features must stay. A new copy is filled at once, from
    /// the work submitted so far. After an error, nothing has changed.
    ///
    /// Give all the changes in one call. Each call, with the planning that the next step does again,
    /// costs about a microsecond for every tensor of the optimizer.
    pub fn rebind(&mut self, tensors: impl IntoIterator<Item = Tensor>) -> Result<()> {
        let mut replaced = Vec::new();
        for tensor in tensors {
            // Callers nearly always keep the order, which saves a lookup.
            let in_order = self
                .entries
                .get(replaced.len())
                .is_some_and(|entry| entry.tensor.name == tensor.name);
            let index = if in_order { replaced.len() } else { self.index_of(tensor.name())? };
            let old = &self.entries[index].tensor;
            if tensor.shape != old.shape {
                return Err(Error::unsupported(
                    tensor.name(),
                    format!(
                        "had the shape {:?} and now has {:?}; use `remap_rows` to change its rows",
                        old.shape, tensor.shape
                    ),
                ));
            }
            self.check_replacement(index, &tensor)?;
            replaced.push((index, tensor));
        }
        let (mut steps_differ, mut copies_differ) = (false, false);
        for (index, tensor) in &mut replaced {
            steps_differ |= tensor.grad.is_some() != self.entries[*index].tensor.grad.is_some();
            copies_differ |= tensor.copy() != self.entries[*index].tensor.copy();
            std::mem::swap(tensor, &mut self.entries[*index].tensor);
        }
        if let Err(overlap) = check_disjoint(self.tensors()) {
            replaced.into_iter().rev().for_each(|(index, old)| self.entries[index].tensor = old);
            return Err(overlap);
        }
        for (index, _) in replaced {
            let entry = &mut self.entries[index];
            entry.moved = false;
            self.has_destinations |= entry.tensor.has_destination();
        }
        if steps_differ {
            self.cache.members_changed()
        } else {
            self.cache.views_changed()
        }
        if copies_differ { self.refresh() } else { Ok(()) }
    }

    /// Checks that `tensor` suits the kernels and memory of the entry at `index`, but for its rows.
    pub(super) fn check_replacement(&self, index: usize, tensor: &Tensor) -> Result<()> {
        tensor.check()?;
        let entry = &self.entries[index];
        let class = self.class(entry);
        let mut form = Form::of(tensor, &class.rule, &self.recipe, entry.group);
        if tensor.grad.is_none() {
            (form.grad, form.rows_hold_whole_runs) =
                (class.form.grad, class.form.rows_hold_whole_runs);
        }
        let changed = [
            (
                (form.param, form.grad) != (class.form.param, class.form.grad),
                "the type of its values or its gradient",
            ),
            (form.copy != class.form.copy, "its copy's type, or whether it has one"),
            (tensor.column_rates != entry.tensor.column_rates, "its column rates"),
            (form != class.form, "whether it picks rows"),
        ];
        match changed.into_iter().find(|(changed, _)| *changed) {
            Some((_, what)) => Err(Error::unsupported(
                tensor.name(),
                format!("cannot change {what} once the optimizer is built"),
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn check_stages(&self, stages: &Stages) -> Result<()> {
        stages.check()?;
        let fixed = |stages: &Stages| {
            (StageSwitches::from(stages), stages.loss_scale.map(|scale| scale.init_scale))
        };
        if fixed(stages) != fixed(&self.recipe.stages) {
            return Err(Error::option(
                "the recipe",
                "stages",
                "cannot be turned on or off, nor `init_scale` changed, once the optimizer is built",
            ));
        }
        Ok(())
    }

    /// Defines `rule`, and checks that it can take the place of the group's.
    pub(crate) fn define_replacement(&self, group: usize, rule: &dyn Rule) -> Result<Definition> {
        let name = &self.recipe.groups[group].name;
        let (definition, built) = (rule.define().checked(name)?, &self.definitions[group].program);
        built.check_serves(&definition.program, name)?;
        Ok(definition)
    }

    pub(crate) fn replace_rule(
        &mut self,
        group: usize,
        rule: Box<dyn Rule>,
        definition: Definition,
    ) {
        let old = &mut self.definitions[group];
        (old.lr, old.values) = (definition.lr, definition.values);
        if std::mem::replace(&mut old.newton_schulz_steps, definition.newton_schulz_steps)
            != definition.newton_schulz_steps
        {
            self.cache.views_changed();
        }
        self.recipe.groups[group].rule = rule;
        self.cache.options_changed();
    }

    /// Goes on from a checkpoint's decisions, once its parameters are in place.
    pub(crate) fn resume(&mut self, control: &abi::Control) -> Result<()> {
        self.gpu.write_bytes(&self.control, 0, bytemuck::bytes_of(control))?;
        (self.monitor, self.weights) = (Monitor::new(&self.gpu, control)?, Weights::Training);
        self.cache.members_changed();
        self.refresh()
    }
}

pub(crate) fn check_lr_factor(factor: f64) -> Result<f64> {
    if factor >= 0.0 && (factor as f32).is_finite() {
        return Ok(factor);
    }
    Err(Error::option(
        "the optimizer",
        "lr_factor",
        format!("is {factor}; use a finite value of 0 or more"),
    ))
}
