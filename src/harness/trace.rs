//! Recorded optimizer runs, in the format of `docs/traces.md`.

use super::compare::largest;
use crate::checkpoint::TensorFile;
use crate::rules::{self, Options};
use crate::tensor::element_count;
use crate::{
    Arena, Dtype, Error, Gpu, LossScale, Optimizer, Preset, Recipe, Result, Schedule, reference,
};
use serde::Deserialize;
use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Seek};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    rule: String,
    #[serde(default)]
    options: Options,
    #[serde(default)]
    groups: Vec<GroupSpec>,
    steps: u32,
    grad_sets: u32,
    lr_scale: Option<Vec<f64>>,
    grad_scale: Option<f64>,
    clip_value: Option<f64>,
    clip_norm: Option<f64>,
    ema: Option<f64>,
    #[serde(rename = "oracle")]
    _oracle: Option<String>,
    tolerance: Option<f64>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupSpec {
    params: Vec<String>,
    #[serde(default)]
    options: Options,
}

#[derive(Debug)]
struct Start {
    name: String,
    shape: Vec<usize>,
    values: Vec<f32>,
}

/// Starting parameters, gradients, options and, perhaps, the result that another program reached.
#[derive(Debug)]
pub struct Trace {
    spec: Spec,
    recipe: Recipe,
    starts: Vec<Start>,
    /// By gradient set and index of the tensor.
    grads: HashMap<(u32, usize), Vec<f32>>,
    /// By the result's name: the index of its tensor, and its values.
    expected: BTreeMap<String, (usize, Vec<f64>)>,
}

/// How close one result came to what a trace expects.
#[derive(Clone, Debug, PartialEq)]
pub struct Judged {
    /// `param/NAME` or `ema/NAME`.
    pub name: String,
    /// The largest miss, over the largest distance that the tensor should have moved.
    pub error: f64,
    /// Whether that is within the trace's tolerance.
    pub holds: bool,
}

fn read<T: bytemuck::Pod>(
    file: &mut TensorFile<impl Read + Seek>,
    key: &str,
    shape: &[usize],
    wanted: safetensors::Dtype,
) -> Result<Vec<T>> {
    match file.expect(key, shape)? {
        dtype if dtype == wanted => {
            Ok(bytemuck::pod_collect_to_vec(&file.read(key, 0..element_count(shape))?))
        }
        other => Err(file.wrong_type(key, other, &wanted.to_string())),
    }
}

impl Spec {
    fn recipe(&self) -> Result<Recipe> {
        let rule = rules::by_name(&self.rule)?.with_options(&self.options)?;
        // A trace may skip any number of steps.
        let mut recipe = Recipe::new(rule.clone()).max_skips_in_a_row(u32::MAX);
        for (number, group) in (1..).zip(&self.groups) {
            recipe = recipe.group_of(
                &number.to_string(),
                &group.params,
                rule.with_options(&group.options)?,
            );
        }
        if let Some(factors) = self.lr_scale.clone() {
            if factors.len() != self.steps as usize {
                return Err(Error::LengthMismatch {
                    what: "the trace's `lr_scale`".into(),
                    expected: self.steps.into(),
                    found: factors.len() as u64,
                });
            }
            recipe = recipe.schedule(Schedule::from_fn(move |step| {
                factors.get(step as usize).copied().unwrap_or(0.0)
            }));
        }
        let stages = &mut recipe.stages;
        (stages.clip_value, stages.clip_norm, stages.ema) =
            (self.clip_value, self.clip_norm, self.ema);
        stages.loss_scale = self.grad_scale.map(LossScale::fixed);
        Ok(recipe)
    }
}

impl Trace {
    /// Reads a trace, and checks that its parts agree.
    pub fn read(reader: impl Read + Seek) -> Result<Self> {
        use safetensors::Dtype::{F32, F64};
        let mut file = TensorFile::open(reader, "trace")?;
        let spec: Spec = serde_json::from_str(file.text("trace")?)
            .map_err(|error| file.error(format_args!("has bad options: {error}")))?;
        if spec.grad_sets == 0 && spec.steps > 0 {
            return Err(file.error("has steps, but `grad_sets` is 0"));
        }
        let (keys, mut starts, mut by_name) = (file.keys(), Vec::new(), HashMap::new());
        for (key, name) in keys.iter().filter_map(|key| Some((key, key.strip_prefix("param/")?))) {
            let shape = file.info(key)?.shape.clone();
            by_name.insert(name, starts.len());
            starts.push(Start {
                name: name.into(),
                values: read(&mut file, key, &shape, F32)?,
                shape,
            });
        }
        let (mut grads, mut expected) = (HashMap::new(), BTreeMap::new());
        for key in keys.iter().filter(|key| !key.starts_with("param/")) {
            let [kind, which, name] = key.splitn(3, '/').collect::<Vec<_>>()[..] else {
                return Err(file.error(format_args!("has the unknown tensor {key:?}")));
            };
            let index = *by_name
                .get(name)
                .ok_or_else(|| file.error(format_args!("has {key:?}, but no \"param/{name}\"")))?;
            let shape = &starts[index].shape;
            match (kind, which, which.parse::<u32>()) {
                ("grad", _, Ok(set)) if set < spec.grad_sets && set.to_string() == which => {
                    drop(grads.insert((set, index), read(&mut file, key, shape, F32)?))
                }
                ("grad", ..) => {
                    return Err(file.error(format_args!(
                        "has {key:?}, but `grad_sets` is {}",
                        spec.grad_sets
                    )));
                }
                ("expect", "ema", _) if spec.ema.is_none() => {
                    return Err(file.error(format_args!("has {key:?}, but no `ema`")));
                }
                ("expect", "param" | "ema", _) => {
                    drop(expected.insert(
                        format!("{which}/{name}"),
                        (index, read(&mut file, key, shape, F64)?),
                    ))
                }
                _ => return Err(file.error(format_args!("has the unknown tensor {key:?}"))),
            }
        }
        if !expected.is_empty() && !spec.tolerance.is_some_and(|tolerance| tolerance >= 0.0) {
            return Err(file.error("has expected values, but no `tolerance` of 0 or more"));
        }
        Ok(Self { recipe: spec.recipe()?, spec, starts, grads, expected })
    }

    /// How many steps it has.
    pub fn steps(&self) -> u64 {
        self.spec.steps.into()
    }

    /// The largest [`Judged::error`] that holds, if it has expected values.
    pub fn tolerance(&self) -> Option<f64> {
        self.spec.tolerance.filter(|_| !self.expected.is_empty())
    }

    fn grads_at(&self, step: u64) -> Vec<Option<&[f32]>> {
        let set = (step % u64::from(self.spec.grad_sets)) as u32;
        (0..self.starts.len())
            .map(|index| self.grads.get(&(set, index)).map(Vec::as_slice))
            .collect()
    }

    /// Compares `results`, by name, with each expected tensor.
    pub fn judge<T: Copy + Into<f64>>(&self, results: &BTreeMap<String, Vec<T>>) -> Vec<Judged> {
        let judge = |(name, (index, expected)): (&String, &(usize, Vec<f64>))| {
            let distance = |other: &mut dyn Iterator<Item = f64>| {
                largest(other.zip(expected).map(|(value, expected)| (value - expected).abs()))
            };
            let moved = distance(&mut self.starts[*index].values.iter().map(|&value| value.into()));
            let result = results.get(name).filter(|result| result.len() == expected.len());
            let miss = result.map_or(f64::INFINITY, |result| {
                distance(&mut result.iter().map(|&value| value.into()))
            });
            let error = if miss == 0.0 { 0.0 } else { miss / moved };
            Judged { name: name.clone(), error, holds: error <= self.spec.tolerance.unwrap_or(0.0) }
        };
        self.expected.iter().map(judge).collect()
    }

    /// The results of the f64 reference, by name.
    pub fn run_reference(&self) -> Result<BTreeMap<String, Vec<f64>>> {
        let tensors = self
            .starts
            .iter()
            .map(|start| reference::Tensor::new(&start.name, &start.shape, &start.values));
        let mut optimizer = reference::Optimizer::new(&self.recipe, tensors)?;
        for step in 0..self.steps() {
            optimizer.step(&self.grads_at(step))?;
        }
        let mut results = BTreeMap::new();
        for tensor in optimizer.tensors() {
            results.insert(format!("param/{}", tensor.name), tensor.values.clone());
            results.extend(
                self.spec.ema.map(|_| (format!("ema/{}", tensor.name), tensor.average.clone())),
            );
        }
        Ok(results)
    }

    /// `results` as a safetensors file.
    pub fn serialize(&self, results: &BTreeMap<String, Vec<f32>>) -> Result<Vec<u8>> {
        let failed = |error: safetensors::SafeTensorError| {
            Error::File(format!("the results cannot be written: {error}"))
        };
        let named = self.starts.iter().flat_map(|start| {
            ["param", "ema"].map(|kind| (format!("{kind}/{}", start.name), &start.shape))
        });
        let views = named.filter_map(|(name, shape)| {
            let view = safetensors::tensor::TensorView::new(
                safetensors::Dtype::F32,
                shape.clone(),
                bytemuck::cast_slice(results.get(&name)?),
            );
            Some(view.map(|view| (name, view)))
        });
        safetensors::serialize(views.collect::<Result<Vec<_>, _>>().map_err(failed)?, None)
            .map_err(failed)
    }
}

/// A trace under way on a GPU.
#[derive(Debug)]
pub struct Replay<'a> {
    trace: &'a Trace,
    gpu: Gpu,
    arena: Arena,
    /// The optimizer, to save or load between steps.
    pub optimizer: Optimizer,
}

impl<'a> Replay<'a> {
    /// Uploads the starting parameters, rounded to the preset's type.
    pub fn new(gpu: &Gpu, trace: &'a Trace, preset: Preset) -> Result<Self> {
        let dtype: Dtype = preset.dtype();
        let arena = Arena::with_dtype(
            gpu,
            dtype,
            trace.starts.iter().map(|start| (&start.name, &start.shape)),
        )?;
        for start in &trace.starts {
            gpu.write(arena.values(&start.name)?, &start.values)?;
        }
        let optimizer =
            Optimizer::new(gpu, &trace.recipe.clone().storage(preset), arena.tensors())?;
        Ok(Self { trace, gpu: gpu.clone(), arena, optimizer })
    }

    /// Runs until `stop` steps were taken in all, and tells `progress` how many that is so far.
    pub async fn run_until(&mut self, stop: u64, mut progress: impl FnMut(u64)) -> Result<()> {
        const STEPS_IN_FLIGHT: u64 = 64;
        let tensors = self.arena.tensors();
        for step in self.optimizer.schedule_step()..stop.min(self.trace.steps()) {
            for (tensor, grad) in tensors.iter().zip(self.trace.grads_at(step)) {
                self.optimizer.set_frozen(tensor.name(), grad.is_none())?;
                grad.map_or(Ok(()), |grad| self.gpu.write(self.arena.grad(tensor.name())?, grad))?;
            }
            let mut encoder = self.gpu.encoder();
            self.optimizer.step(&mut encoder)?;
            self.gpu.submit(encoder)?;
            if step % STEPS_IN_FLIGHT == 0 {
                self.gpu.finished()?.await?;
            }
            progress(step + 1);
        }
        Ok(())
    }

    /// `param/NAME` and, with an average, `ema/NAME`, as they are now.
    pub async fn results(&self) -> Result<BTreeMap<String, Vec<f32>>> {
        let mut results = BTreeMap::new();
        for tensor in self.optimizer.tensors() {
            results
                .insert(format!("param/{}", tensor.name()), self.gpu.read(tensor.values())?.await?);
            if let Ok(average) = self.optimizer.average(tensor.name()) {
                results.insert(format!("ema/{}", tensor.name()), self.gpu.read(average)?.await?);
            }
        }
        Ok(results)
    }
}
