//! Checks a checkpoint against an optimizer, and only then loads it.

use super::convert::{Holdings, Transfer};
use super::file::TensorFile;
use super::{Contents, Loaded, MANIFEST_KEY, Manifest, STEP, VERSION, key};
use crate::optimizer::{Array, Entry, check_lr_factor};
use crate::rules::{Definition, Rule};
use crate::schedule::Position;
use crate::shader::abi;
use crate::{Error, LossScale, Optimizer, Result, Stages};
use std::collections::{BTreeMap, HashSet};
use std::io::{Read, Seek};

type Replacement = (usize, Box<dyn Rule>, Definition);

impl Optimizer {
    /// Goes on from a checkpoint, which may come from any layout, adapter or formats. It restores
    /// the state, the groups' options, the stages' numbers, the place in the schedule, the loss scale
    /// and the averages, and the parameters if they were saved.
    ///
    /// The whole file is checked first, so one that is truncated or does not fit changes nothing.
    /// Submit any steps that you have recorded before this call, or drop them.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn load(&mut self, path: impl AsRef<std::path::Path>) -> Result<Loaded> {
        let file =
            std::fs::File::open(&path).map_err(|error| super::at_path(path.as_ref(), error))?;
        self.load_from(file)
    }

    /// As [`load`](Self::load), from any reader. It works in a browser.
    pub fn load_from(&mut self, reader: impl Read + Seek) -> Result<Loaded> {
        let mut file = TensorFile::open(reader, "checkpoint")?;
        let manifest = read_manifest(&file)?;
        let rules = self.saved_rules(&manifest, &file)?;
        let stages = manifest
            .stages
            .map_or(self.recipe.stages, |saved| merge_stages(self.recipe.stages, saved));
        self.check_stages(&stages)?;
        let lr_factor = check_lr_factor(manifest.lr_factor.unwrap_or(1.0))?;

        let has = |array| self.tensors().any(|tensor| file.has(&key(array, tensor.name())));
        let holdings = Holdings { parameters: has(Array::PARAM), averages: has(Array::AVERAGE) };
        if holdings.parameters {
            self.check_rebound()?;
        } else {
            // The training weights would be lost with the average that holds them.
            self.check_training()?;
        }
        let mut used = HashSet::new();
        let mut counters = vec![Vec::new(); self.families.len()];
        let mut transfers = Vec::new();
        for entry in &self.entries {
            let counter = self.saved_counter(entry, &mut file, &mut used)?;
            transfers.push(Transfer::plan(self, entry, counter.step, holdings, &file, &mut used)?);
            counters[entry.family].push(counter);
        }
        if let Some(extra) = file.keys().into_iter().find(|key| !used.contains(key)) {
            let remedy = "build it with the same tensors and rules";
            return Err(
                file.error(format_args!("has {extra:?}, which has no place here; {remedy}"))
            );
        }
        let most_steps = counters.iter().flatten().map(|counter| counter.step).max().unwrap_or(0);
        let control = self.saved_control(&manifest, &stages, most_steps, &file)?;

        if !holdings.parameters {
            self.ensure_training()?;
        }
        for transfer in &transfers {
            transfer.load_weights(&self.gpu, &mut file)?;
        }
        for (family, counters) in self.families.iter().zip(&counters) {
            self.gpu.write_bytes(&family.counters.buffer, 0, bytemuck::cast_slice(counters))?;
        }
        rules
            .into_iter()
            .for_each(|(group, rule, definition)| self.replace_rule(group, rule, definition));
        (self.recipe.stages, self.lr_factor) = (stages, lr_factor);
        self.recipe.seed = manifest.seed.unwrap_or(self.recipe.seed);
        self.position = manifest.schedule.unwrap_or_else(|| Position::at(most_steps.into()));
        self.resume(&control)?;
        let fresh = (0..transfers.len()).filter(|&index| transfers[index].starts_afresh);
        self.start_afresh(&fresh.collect::<Vec<_>>())?;
        for transfer in &transfers {
            transfer.load_arrays(&self.gpu, &mut file)?;
        }
        let contents =
            if holdings.parameters { Contents::StateAndParameters } else { Contents::State };
        Ok(Loaded { contents, schedule_step: self.position.step })
    }

    fn saved_rules(
        &self,
        manifest: &Manifest,
        file: &TensorFile<impl Read + Seek>,
    ) -> Result<Vec<Replacement>> {
        let replacement = |saved: &super::SavedGroup| {
            let group = self.group_index(&saved.name).map_err(|_| {
                file.error(format_args!(
                    "has the group {:?}, which this optimizer lacks",
                    saved.name
                ))
            })?;
            let same_rule = |group: usize, kind, name| match self.definitions[group].program.name {
                rule if rule == saved.rule => Ok(()),
                rule => Err(file.error(format_args!(
                    "trains the {kind} {name:?} with {}, and this optimizer with {rule}",
                    saved.rule
                ))),
            };
            same_rule(group, "group", &saved.name)?;
            for name in &saved.tensors {
                let index = self.index_of(name).map_err(|_| {
                    file.error(format_args!("has the tensor {name:?}, which this optimizer lacks"))
                })?;
                same_rule(self.entries[index].group, "tensor", name)?;
            }
            let unfit = |error| file.error(format_args!("has options that do not fit: {error}"));
            let rule =
                self.recipe.groups[group].rule.with_options(&saved.options).map_err(unfit)?;
            let definition = self.define_replacement(group, &*rule).map_err(unfit)?;
            Ok((group, rule, definition))
        };
        manifest.groups.iter().map(replacement).collect()
    }

    fn saved_counter(
        &self,
        entry: &Entry,
        file: &mut TensorFile<impl Read + Seek>,
        used: &mut HashSet<String>,
    ) -> Result<abi::Counter> {
        let mut number = |name| {
            let key = key(name, entry.tensor.name());
            let (dtype, bytes) = (file.expect(&key, &[])?, file.read(&key, 0..1)?);
            let value = match dtype {
                safetensors::Dtype::I64 => bytemuck::pod_read_unaligned::<i64>(&bytes) as f64,
                safetensors::Dtype::F32 => bytemuck::pod_read_unaligned::<f32>(&bytes).into(),
                other => return Err(file.wrong_type(&key, other, "I64 or F32")),
            };
            if name == STEP && f64::from(value as u32) != value {
                return Err(
                    file.error(format_args!("has {value} as {key:?}, which is no step count"))
                );
            }
            Ok::<_, Error>(value)
        };
        let mut counter = abi::Counter { step: number(STEP)? as u32, ..Default::default() };
        for (value, name) in counter.scalars.iter_mut().zip(&self.class(entry).rule.program.scalars)
        {
            *value = if counter.step == 0 { 0.0 } else { number(name)? as f32 };
        }
        let scalars = &self.class(entry).rule.program.scalars;
        used.extend(scalars.iter().chain([&STEP]).map(|name| key(name, entry.tensor.name())));
        Ok(counter)
    }

    fn saved_control(
        &self,
        manifest: &Manifest,
        stages: &Stages,
        most_steps: u32,
        file: &TensorFile<impl Read + Seek>,
    ) -> Result<abi::Control> {
        let mut control = abi::Control {
            loss_scale: stages.first_scale() as f32,
            applied_steps: most_steps,
            bad_tensor: abi::NONE,
            ..Default::default()
        };
        let Some(progress) = &manifest.progress else { return Ok(control) };
        control.growth_count = progress.growth_count;
        control.applied_steps = progress.applied_steps.max(most_steps);
        (control.skipped_steps, control.skips_in_a_row) =
            (progress.skipped_steps, progress.skips_in_a_row);
        control.bad_tensor = progress
            .bad_tensor
            .as_ref()
            .and_then(|name| self.index_of(name).ok())
            .map_or(abi::NONE, |index| index as u32);
        // A fixed scale is the recipe's, since the caller's backward pass may have it built in.
        if stages.scale_is_dynamic()
            && manifest.stages.is_none_or(|saved| saved.loss_scale.is_some())
        {
            if !LossScale::RANGE.contains(&progress.loss_scale.into()) {
                return Err(file.error(format_args!(
                    "has the loss scale {}, which is out of range",
                    progress.loss_scale
                )));
            }
            control.loss_scale = progress.loss_scale;
        }
        Ok(control)
    }
}

/// The shape of each parameter in a checkpoint that holds them. A run whose rows were remapped needs
/// these to build the optimizer that loads it.
pub fn saved_shapes(reader: impl Read + Seek) -> Result<BTreeMap<String, Vec<usize>>> {
    let (file, prefix) = (TensorFile::open(reader, "checkpoint")?, key(Array::PARAM, ""));
    read_manifest(&file)?;
    let keys = file.keys();
    let params = keys.iter().filter_map(|key| Some((key, key.strip_prefix(&prefix)?)));
    let shapes = params.map(|(key, name)| Ok((name.to_owned(), file.info(key)?.shape.clone())));
    let shapes = shapes.collect::<Result<BTreeMap<_, _>>>()?;
    if shapes.is_empty() { Err(file.error("holds no parameters")) } else { Ok(shapes) }
}

fn read_manifest(file: &TensorFile<impl Read + Seek>) -> Result<Manifest> {
    let damaged = |error| file.error(format_args!("has damaged metadata: {error}"));
    let json: serde_json::Value =
        serde_json::from_str(file.text(MANIFEST_KEY)?).map_err(damaged)?;
    match json["version"].as_u64() {
        Some(version) if version == 0 || version > VERSION.into() => {
            let known = format!("this release reads 1 to {VERSION}; upgrade wgpu-optim");
            Err(file.error(format_args!("has the format version {version}, and {known}")))
        }
        _ => serde_json::from_value(json).map_err(damaged),
    }
}

/// Which stages are on is the recipe's choice. Where both have one on, its number is restored.
fn merge_stages(mut stages: Stages, saved: Stages) -> Stages {
    for (number, saved) in [
        (&mut stages.clip_value, saved.clip_value),
        (&mut stages.clip_norm, saved.clip_norm),
        (&mut stages.ema, saved.ema),
    ] {
        *number = number.map(|own| saved.unwrap_or(own));
    }
    if stages.scale_is_dynamic() && saved.scale_is_dynamic() {
        stages.loss_scale =
            saved.loss_scale.map(|scale| LossScale { init_scale: stages.first_scale(), ..scale });
    }
    Stages { max_skips_in_a_row: saved.max_skips_in_a_row, ..stages }
}
