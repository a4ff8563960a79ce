//! The dispatches of a step, planned once and kept until something that they depend on changes.

use super::kernels::KernelKey;
use super::sums::{Purpose, norms_team_size};
use super::tiles::Tiled;
use super::{Entry, Optimizer};
use crate::Result;
use crate::device::{Dispatch, Slice};
use crate::plan::Role;
use crate::shader::{Binding, SMALL_WORKGROUP, TilePass, abi};

/// Empty vectors and `None` stand for what must be made again.
#[derive(Debug, Default)]
pub(super) struct Cache {
    /// For each family.
    pub members: Vec<Slice>,
    pub groups: Vec<Slice>,
    /// The `prepare` dispatches of the latest step, and of the latest switch of weights.
    pub prepare: [Option<(abi::Request, Vec<Dispatch>)>; 2],
    pub step: Option<StepPasses>,
    pub begin: Option<Vec<Dispatch>>,
    pub switch: Option<Vec<Dispatch>>,
    /// Muon's working matrices. They outlive a rebinding.
    pub products: Vec<Slice>,
}

#[derive(Debug)]
pub(super) struct StepPasses {
    /// What `measure` clamps to, before the loss scale. It is the only option outside `prepare`.
    raw_clip_value: f32,
    pub cleared: Vec<Slice>,
    pub before_prepare: Vec<Dispatch>,
    pub after_prepare: Vec<Dispatch>,
    pub table_bytes: u64,
}

impl Cache {
    pub fn options_changed(&mut self) {
        (self.groups, self.prepare) = Default::default();
    }

    pub fn views_changed(&mut self) {
        (self.step, self.begin, self.switch) = Default::default();
    }

    /// For a change in which tensors take steps, in their shapes, or in the seed.
    pub fn members_changed(&mut self) {
        (self.members, self.prepare) = Default::default();
        self.views_changed();
    }
}

impl Optimizer {
    pub(super) fn entries_where(
        &self,
        chosen: impl Fn(&Entry) -> bool,
    ) -> impl Iterator<Item = (usize, &Entry)> {
        self.entries.iter().enumerate().filter(move |(_, entry)| chosen(entry))
    }

    fn plan_members(&mut self) -> Result<()> {
        if self.cache.members.is_empty() {
            self.cache.members = self
                .families
                .iter()
                .map(|family| self.member_table(family))
                .collect::<Result<_>>()?;
        }
        Ok(())
    }

    /// The `prepare` dispatches that carry out `request`.
    pub(super) fn plan_prepare(&mut self, request: abi::Request) -> Result<Vec<Dispatch>> {
        if let Some((_, dispatches)) = self.cache.prepare[request.is_step as usize]
            .as_ref()
            .filter(|(cached, _)| *cached == request)
        {
            return Ok(dispatches.clone());
        }
        self.plan_members()?;
        if self.cache.groups.is_empty() {
            self.cache.groups = self
                .families
                .iter()
                .map(|family| self.group_table(family))
                .collect::<Result<_>>()?;
        }
        let uniform = self.gpu.uniform(&request)?;
        let dispatch = |family| {
            self.dispatch(KernelKey::Prepare { family }, family, 1, |binding| match binding {
                Binding::Arguments => Some(uniform.clone()),
                Binding::Groups => Some(self.cache.groups[family].clone()),
                _ => None,
            })
        };
        let dispatches = (0..self.families.len()).map(dispatch).collect::<Result<Vec<_>>>()?;
        self.cache.prepare[request.is_step as usize] = Some((request, dispatches.clone()));
        Ok(dispatches)
    }

    /// Everything in a step but `prepare`.
    pub(super) fn plan_step(&mut self, micro_batches: u32) -> Result<&StepPasses> {
        let stages = self.recipe.stages;
        let raw_clip_value = stages
            .clip_value
            .map_or(0.0, |limit| (limit * f64::from(micro_batches)).min(1e37) as f32);
        let passes = match self.cache.step.take() {
            Some(passes) if passes.raw_clip_value == raw_clip_value => passes,
            _ => {
                self.plan_members()?;
                self.reserve_products()?;
                self.step_passes(raw_clip_value)?
            }
        };
        Ok(self.cache.step.insert(passes))
    }

    fn step_passes(&self, raw_clip_value: f32) -> Result<StepPasses> {
        let stages = &self.recipe.stages;
        // The average of picked rows moves in every row, so it is left to the resting pass.
        let stepping =
            self.tile(Purpose::Update, self.entries_where(Entry::steps), |entry, role| {
                role != Role::Average || entry.tensor.rows.is_none()
            })?;
        let resting = self.resting()?;

        let (mut cleared, mut before_prepare) = self.pick_rows()?;
        let mut table_bytes = stepping.table_bytes() + resting.table_bytes();
        if stages.measures() {
            let measured =
                self.tile(Purpose::Measure, self.entries_where(Entry::steps), |entry, role| {
                    role == Role::Grad || (role == Role::Side && entry.tensor.rows.is_some())
                })?;
            table_bytes += measured.table_bytes();
            // Nothing writes the sums of a tensor that takes no step.
            cleared.extend(
                (!self.entries.iter().all(Entry::steps)).then(|| self.sums.gradient.clone()),
            );
            // Without clamping the value is unused, so any uniform will do.
            let uniform = if stages.clip_value.is_some() {
                self.gpu.uniform(&raw_clip_value)?
            } else {
                Slice::from(&self.control)
            };
            before_prepare.extend(
                measured.dispatches(TilePass::Measure, Some((Binding::RawClipValue, &uniform)))?,
            );
        }

        let mut after_prepare = self.factor_passes()?;
        after_prepare.extend(stepping.dispatches(TilePass::Probe, None)?);
        for (family, probing) in
            self.families.iter().enumerate().filter(|(_, family)| family.rule.program.probes)
        {
            let team_size = norms_team_size(probing.entries.iter().map(|&at| &self.entries[at]));
            after_prepare.push(self.dispatch(
                KernelKey::Norms { family, team_size },
                family,
                (probing.entries.len() as u64).div_ceil(SMALL_WORKGROUP / team_size),
                |_| None,
            )?);
        }
        after_prepare.extend(self.matrix_passes()?);
        after_prepare.extend(stepping.dispatches(TilePass::Update, None)?);
        after_prepare.extend(resting.dispatches(TilePass::Rest, None)?);
        Ok(StepPasses { raw_clip_value, cleared, before_prepare, after_prepare, table_bytes })
    }

    fn resting(&self) -> Result<Tiled<'_>> {
        let stages = &self.recipe.stages;
        let owed = |entry: &Entry, role| match role {
            Role::Average => {
                stages.ema.is_some() && (!entry.steps() || entry.tensor.rows.is_some())
            }
            Role::Grad => stages.zero_grad && entry.frozen && entry.tensor.grad.is_some(),
            Role::Output => !entry.steps() && entry.tensor.has_destination(),
            _ => false,
        };
        let entries = self.entries_where(|entry| {
            [Role::Average, Role::Grad, Role::Output].into_iter().any(|role| owed(entry, role))
        });
        self.tile(Purpose::Update, entries, |entry, role| {
            role == Role::Param
                || owed(entry, role)
                || (role == Role::State && self.class(entry).has_hidden_bits())
        })
    }

    /// Tiles for the passes that run between steps.
    pub(super) fn tile_at_rest<'a>(
        &'a self,
        entries: impl Iterator<Item = (usize, &'a Entry)>,
    ) -> Result<Tiled<'a>> {
        self.tile(Purpose::Update, entries, |_, role| !matches!(role, Role::Grad | Role::Input))
    }
}
