//! Every rule and stage in plain f64 on the CPU, to check the GPU against.
//!
//! It shares a [`Recipe`] with the GPU path, and no arithmetic. It ignores storage formats, and is
//! not tuned.
//!
//! ```
//! use wgpu_optim::{Recipe, reference, rules::Adam};
//!
//! let recipe = Recipe::new(Adam { lr: 0.1, ..Adam::default() });
//! let mut cpu = reference::Optimizer::new(&recipe, [reference::Tensor::new("w", &[2], &[1.0, 1.0])])?;
//! cpu.step(&[Some(&[3.0, -0.5])])?;
//! // Adam's first step has the size of its rate.
//! assert!((cpu.tensors()[0].values[0] - 0.9).abs() < 1e-8);
//! # Ok::<(), wgpu_optim::Error>(())
//! ```

pub mod newton;
mod rules;
mod step;

pub use step::{Step, Twin};

use crate::rules::Rule;
use crate::schedule::Position;
use crate::tensor::element_count;
use crate::{Error, NEW_ROW, RESET_STATE, Recipe, Result};
use std::collections::BTreeMap;
use step::Gradient;

/// One tensor with all that is kept for it. Any field may be changed between steps.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tensor {
    /// Its name.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// The parameters.
    pub values: Vec<f64>,
    /// Its count of applied steps.
    pub step: u32,
    /// The rule's state and input, by name. One that is absent is zero.
    pub state: BTreeMap<&'static str, Vec<f64>>,
    /// The moving average. It is empty until a step is taken with one.
    pub average: Vec<f64>,
    /// The rows that steps update, or `None` for all.
    pub picked_rows: Option<Vec<bool>>,
    /// A factor on the rate for each element of a row.
    pub column_rates: Option<Vec<f64>>,
}

impl Tensor {
    /// A tensor before its first step.
    pub fn new(name: &str, shape: &[usize], values: &[f32]) -> Self {
        let values = values.iter().map(|&value| value.into()).collect();
        Self {
            name: name.into(),
            shape: shape.into(),
            values,
            step: 0,
            state: BTreeMap::new(),
            average: Vec::new(),
            picked_rows: None,
            column_rates: None,
        }
    }

    fn as_step<'a>(&'a mut self, lr_factor: f64, grad: Option<Gradient<'a>>) -> Step<'a> {
        Step {
            count: self.step.into(),
            shape: &self.shape,
            lr_factor,
            values: &mut self.values,
            grad: grad.unwrap_or_default(),
            state: &mut self.state,
            picked_rows: self.picked_rows.as_deref().filter(|_| grad.is_some()),
            column_rates: self.column_rates.as_deref(),
        }
    }

    fn row_len(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    fn check_len(&self, part: &str, found: usize, expected: u64) -> Result<()> {
        if found as u64 != expected {
            return Err(Error::LengthMismatch {
                what: format!("the {part} of {:?}", self.name),
                expected,
                found: found as u64,
            });
        }
        Ok(())
    }

    fn check(&self, grad: Option<&[f32]>) -> Result<()> {
        let len = element_count(&self.shape);
        self.check_len("values", self.values.len(), len)?;
        grad.map_or(Ok(()), |grad| self.check_len("gradient", grad.len(), len))?;
        self.picked_rows.iter().try_for_each(|rows| {
            self.check_len(
                "picked rows",
                rows.len(),
                self.shape.first().map_or(1, |&rows| rows as u64),
            )
        })?;
        self.column_rates.iter().try_for_each(|rates| {
            self.check_len("column rates", rates.len(), self.row_len() as u64)
        })
    }
}

/// What a step did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// False if it was skipped.
    pub applied: bool,
    /// The gradient norm, after unscaling and clamping.
    pub grad_norm: f64,
    /// The loss scale for the next step.
    pub loss_scale: f64,
}

type FindTwin = fn(&dyn Rule) -> Option<&dyn Twin>;

fn twin_of<R: Rule + Twin>(rule: &dyn Rule) -> Option<&dyn Twin> {
    rule.downcast::<R>().map(|rule| rule as &dyn Twin)
}

/// The twin of [`crate::Optimizer`].
#[derive(Clone, Debug)]
pub struct Optimizer {
    recipe: Recipe,
    tensors: Vec<Tensor>,
    groups: Vec<usize>,
    twins: Vec<FindTwin>,
    position: Position,
    loss_scale: f64,
    growth_count: u32,
    has_begun: bool,
}

impl Optimizer {
    /// Checks the recipe, and puts each tensor in its group.
    pub fn new(recipe: &Recipe, tensors: impl IntoIterator<Item = Tensor>) -> Result<Self> {
        let definitions = recipe.definitions()?;
        let tensors: Vec<_> = tensors.into_iter().collect();
        let (groups, _) = recipe.assign(
            &tensors
                .iter()
                .map(|tensor| (tensor.name.as_str(), &tensor.shape[..]))
                .collect::<Vec<_>>(),
        )?;
        for (tensor, &group) in tensors.iter().zip(&groups) {
            tensor.check(None)?;
            definitions[group].program.check_suits(
                &tensor.name,
                &tensor.shape,
                tensor.picked_rows.is_some(),
            )?;
        }
        let loss_scale = recipe.stages.first_scale();
        Ok(Self {
            recipe: recipe.clone(),
            tensors,
            groups,
            twins: vec![rules::built_in],
            position: Position::default(),
            loss_scale,
            growth_count: 0,
            has_begun: false,
        })
    }

    /// Makes your own rule's twin known.
    #[must_use]
    pub fn with_twin<R: Rule + Twin>(mut self) -> Self {
        self.twins.push(twin_of::<R>);
        self
    }

    /// The tensors, in the order given.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// The tensors, to pick rows or fill an input.
    pub fn tensors_mut(&mut self) -> &mut [Tensor] {
        &mut self.tensors
    }

    /// The twin of [`crate::Optimizer::set_rule`].
    pub fn set_rule(&mut self, group: &str, rule: impl Into<Box<dyn Rule>>) -> Result<()> {
        let (index, rule) = (self.recipe.group_index(group)?, rule.into());
        drop(rule.define().checked(group)?);
        self.recipe.groups[index].rule = rule;
        Ok(())
    }

    /// One step, given a gradient or `None` for each tensor, in order.
    pub fn step(&mut self, grads: &[Option<&[f32]>]) -> Result<Outcome> {
        self.step_accumulated(grads, 1)
    }

    /// The twin of [`crate::Optimizer::step_accumulated`].
    pub fn step_accumulated(
        &mut self,
        grads: &[Option<&[f32]>],
        micro_batches: u32,
    ) -> Result<Outcome> {
        if grads.len() != self.tensors.len() {
            return Err(Error::LengthMismatch {
                what: "the list of gradients".into(),
                expected: self.tensors.len() as u64,
                found: grads.len() as u64,
            });
        }
        self.tensors.iter().zip(grads).try_for_each(|(tensor, grad)| tensor.check(*grad))?;
        let (stages, lr_factor) =
            (self.recipe.stages, self.position.factor(&self.recipe.schedule)?);
        let twins = find_twins(&self.recipe, &self.twins)?;
        let staged = Gradient {
            raw: &[],
            scale: self.loss_scale * f64::from(micro_batches),
            clip_value: stages.clip_value.unwrap_or(f64::INFINITY),
            factor: 1.0,
        };

        let (mut squares, mut finite) = (0.0, true);
        for (tensor, raw) in
            self.tensors.iter_mut().zip(grads).filter_map(|(tensor, grad)| Some((tensor, (*grad)?)))
        {
            tensor.as_step(1.0, Some(Gradient { raw, clip_value: f64::INFINITY, ..staged })).each(
                0.0,
                [],
                |_, g, _, []| {
                    finite &= (g as f32).is_finite();
                    squares += g.clamp(-staged.clip_value, staged.clip_value).powi(2);
                },
            );
        }
        let (grad_norm, applied) = (f64::sqrt(squares), finite || !stages.skip_non_finite);
        let factor = stages.clip_norm.map_or(1.0, |limit| (limit / (grad_norm + 1e-6)).min(1.0));

        for ((tensor, grad), &group) in self.tensors.iter_mut().zip(grads).zip(&self.groups) {
            let (twin, sign) = twins[group];
            if !self.has_begun {
                begin(tensor, twin, lr_factor, stages.ema.is_some());
            }
            if let Some(raw) = grad.filter(|_| applied) {
                tensor.step += 1;
                if !raw.is_empty() {
                    twin.step(&mut tensor.as_step(
                        lr_factor,
                        Some(Gradient { raw, factor: sign * factor, ..staged }),
                    ));
                }
            }
            if let Some(decay) = stages.ema.filter(|_| applied) {
                tensor
                    .average
                    .iter_mut()
                    .zip(&tensor.values)
                    .for_each(|(average, value)| *average += (1.0 - decay) * (value - *average));
            }
        }
        self.has_begun |= applied;
        self.position.step += 1;
        self.rescale(applied);
        Ok(Outcome { applied, grad_norm, loss_scale: self.loss_scale })
    }

    fn rescale(&mut self, applied: bool) {
        let Some(scale) = self.recipe.stages.loss_scale else { return };
        self.growth_count = if applied { self.growth_count + 1 } else { 0 };
        if !applied {
            self.loss_scale *= scale.backoff_factor;
        } else if self.growth_count >= scale.growth_interval {
            (self.loss_scale, self.growth_count) = (self.loss_scale * scale.growth_factor, 0);
        }
    }

    /// A tensor's [`Weights::Evaluation`](crate::Weights::Evaluation), by its index.
    pub fn evaluation_weights(&self, index: usize) -> Result<Vec<f64>> {
        let mut tensor = self.tensors[index].clone();
        if self.has_begun {
            find_twins(&self.recipe, &self.twins)?[self.groups[index]]
                .0
                .evaluate(&mut tensor.as_step(1.0, None));
        }
        Ok(tensor.values)
    }

    /// The twin of [`crate::Optimizer::remap_rows`], for the tensor at `index`. `new_values` has
    /// the new shape, and counts only in rows that have no source. No rows are picked afterwards.
    pub fn remap_rows(&mut self, index: usize, sources: &[u32], new_values: &[f32]) -> Result<()> {
        let old = &self.tensors[index];
        let (len, old_rows) = (old.row_len(), old.shape.first().copied().unwrap_or(1));
        let shape = [&[sources.len()], old.shape.get(1..).unwrap_or_default()].concat();
        let mut new = Tensor {
            step: old.step,
            column_rates: old.column_rates.clone(),
            ..Tensor::new(&old.name, &shape, new_values)
        };
        new.check(None)?;
        let gather = |to: &mut [f64], from: &[f64], mask: u32| {
            for (row, source) in sources
                .iter()
                .map(|source| (source & mask) as usize)
                .enumerate()
                .filter(|(_, source)| *source < old_rows)
            {
                to[row * len..][..len].copy_from_slice(&from[source * len..][..len]);
            }
        };
        gather(&mut new.values, &old.values, !RESET_STATE);
        if self.has_begun {
            let (twin, _) = find_twins(&self.recipe, &self.twins)?[self.groups[index]];
            begin(
                &mut new,
                twin,
                self.position.factor(&self.recipe.schedule)?,
                !old.average.is_empty(),
            );
        }
        if !old.average.is_empty() && self.has_begun {
            gather(&mut new.average, &old.average, NEW_ROW);
        }
        let scalars = self.recipe.groups[self.groups[index]].rule.define().program.scalars;
        for (name, values) in &old.state {
            if scalars.contains(name) {
                new.state.insert(name, values.clone());
            } else {
                gather(
                    new.state.entry(name).or_insert_with(|| vec![0.0; new_values.len()]),
                    values,
                    NEW_ROW,
                );
            }
        }
        self.tensors[index] = new;
        Ok(())
    }
}

fn begin(tensor: &mut Tensor, twin: &dyn Twin, lr_factor: f64, averages: bool) {
    twin.start(&mut tensor.as_step(lr_factor, None));
    if averages {
        tensor.average = tensor.values.clone();
    }
}

/// Each group's twin, and the sign that it gives to gradients.
fn find_twins<'a>(recipe: &'a Recipe, finders: &[FindTwin]) -> Result<Vec<(&'a dyn Twin, f64)>> {
    let twin = |group: &'a crate::recipe::Group| {
        let program = group.rule.define().program;
        let twin = finders.iter().find_map(|find| find(&*group.rule));
        let twin = twin.ok_or_else(|| {
            Error::option(
                program.name,
                "twin",
                "is unknown to the reference; implement `Twin` and call `with_twin`",
            )
        })?;
        Ok((twin, if program.maximize { -1.0 } else { 1.0 }))
    };
    recipe.groups.iter().map(twin).collect()
}
