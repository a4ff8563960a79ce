//! A family is the tensors whose groups compile to one rule. They share the small per-tensor tables.

use super::Optimizer;
use super::sums::Purpose;
use crate::device::Slice;
use crate::rules::Definition;
use crate::shader::{RuleSource, abi};
use crate::{Gpu, Result};
use std::sync::Arc;

#[derive(Debug)]
pub(crate) struct Family {
    pub rule: Arc<RuleSource>,
    /// Indices of its groups, in order, and of its entries.
    pub groups: Vec<usize>,
    pub entries: Vec<usize>,
    /// Each member's step count and scalar state.
    pub counters: Slice,
    /// Each member's options for the current step.
    pub records: Slice,
}

/// A tensor's family, and its place among the members.
type Place = (usize, usize);

impl Family {
    /// Makes the families, given each tensor's group. Also returns each tensor's place.
    pub fn gather(
        gpu: &Gpu,
        definitions: &[Definition],
        groups: &[usize],
    ) -> Result<(Vec<Self>, Vec<Place>)> {
        let mut family_of_group = vec![None; definitions.len()];
        let mut gathered: Vec<(Vec<usize>, Vec<usize>)> = Vec::new();
        let mut places = Vec::with_capacity(groups.len());
        for (entry, &group) in groups.iter().enumerate() {
            let family = *family_of_group[group].get_or_insert_with(|| {
                let known = gathered.iter().position(|(groups, _)| {
                    definitions[groups[0]].program == definitions[group].program
                });
                let family = known.unwrap_or(gathered.len());
                gathered.resize_with(gathered.len().max(family + 1), Default::default);
                gathered[family].0.push(group);
                family
            });
            places.push((family, gathered[family].1.len()));
            gathered[family].1.push(entry);
        }
        let families = gathered.into_iter().map(|(mut groups, entries)| {
            groups.sort_unstable();
            let rule = Arc::new(RuleSource::new(&definitions[groups[0]].program)?);
            let count = entries.len() as u64;
            let counters =
                gpu.table("the step counts", count * size_of::<abi::Counter>() as u64)?;
            let records = gpu.table("the tensors' options", count * rule.record_size())?;
            Ok(Self { rule, groups, entries, counters, records })
        });
        Ok((families.collect::<Result<_>>()?, places))
    }
}

/// FNV-1a, which unlike the standard hasher is the same in every release.
fn hash_name(name: &str, seed: u32) -> u32 {
    seed.to_le_bytes()
        .iter()
        .chain(name.as_bytes())
        .fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

impl Optimizer {
    /// The tables are never written again: a change makes new ones, so that steps recorded before
    /// it keep what they saw.
    pub(super) fn member_table(&self, family: &Family) -> Result<Slice> {
        let member = |&index: &usize| {
            let entry = &self.entries[index];
            let [rows, columns] = entry.tensor.matrix_sides().map(|side| side as f32);
            abi::Member {
                group: family.groups.partition_point(|&group| group < entry.group) as u32
                    | if entry.steps() { 0 } else { abi::RESTS },
                index: index as u32,
                noise_key: hash_name(entry.tensor.name(), self.recipe.seed),
                rows,
                columns,
                first_partial: self.sums.places[Purpose::Update][index].start as u32,
                partial_count: entry.tilings[Purpose::Update].count() as u32,
            }
        };
        self.gpu.constant_table(
            "the table of tensors",
            &family.entries.iter().map(member).collect::<Vec<_>>(),
        )
    }

    pub(super) fn group_table(&self, family: &Family) -> Result<Slice> {
        let values: Vec<f32> = family
            .groups
            .iter()
            .flat_map(|&group| &self.definitions[group].values)
            .copied()
            .collect();
        self.gpu.constant_table("the groups' options", &values)
    }
}
