//! The optimizer: what it holds, and how it is built.

mod arrays;
mod edit;
mod factors;
mod family;
mod kernels;
mod matrices;
mod memory;
mod monitor;
mod passes;
mod rows;
mod start;
mod statistics;
mod step;
mod sums;
mod tiles;
mod weights;

pub(crate) use arrays::Array;
pub use arrays::TensorState;
pub(crate) use edit::check_lr_factor;
pub use statistics::{Footprint, Statistics};
pub use weights::Weights;

use crate::device::WORKING;
use crate::plan::{Limits, MOST_BANKS, Role, Tiling};
use crate::rules::Definition;
use crate::schedule::Position;
use crate::shader::{Class, Form, abi};
use crate::tensor::check_disjoint;
use crate::{Error, Gpu, Recipe, Result, Tensor, View, wgpu};
use family::Family;
use kernels::Kernels;
use memory::Memory;
use monitor::Monitor;
use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use sums::{ByPurpose, Sums};

/// The most tensors in one optimizer. Many more would not fit a safetensors header.
pub const MAX_TENSORS: usize = 1 << 17;

/// Updates tensors that lie in the caller's buffers. [`step`](Self::step) records a few dispatches
/// into the caller's encoder, and neither submits nor waits.
///
/// ```
/// use wgpu_optim::{Arena, Gpu, Optimizer, Recipe, rules::Sgd};
///
/// let gpu = Gpu::open_blocking()?;
/// let arena = Arena::new(&gpu, [("weight", [2])])?;
/// let recipe = Recipe::new(Sgd { lr: 0.5, ..Sgd::default() });
/// let mut optimizer = Optimizer::new(&gpu, &recipe, arena.tensors())?;
///
/// gpu.write(arena.grad("weight")?, &[2.0, -4.0])?;
/// let mut encoder = gpu.encoder();
/// optimizer.step(&mut encoder)?;
/// gpu.submit(encoder)?;
/// assert_eq!(gpu.read(arena.values("weight")?)?.wait()?, [-1.0, 2.0]);
/// # Ok::<(), wgpu_optim::Error>(())
/// ```
pub struct Optimizer {
    pub(crate) gpu: Gpu,
    pub(crate) recipe: Recipe,
    /// One for each of the recipe's groups.
    pub(crate) definitions: Vec<Definition>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) families: Vec<Family>,
    pub(crate) position: Position,
    pub(crate) lr_factor: f64,
    pub(crate) control: wgpu::Buffer,
    limits: Limits,
    classes: Vec<Class>,
    entry_by_name: HashMap<String, usize>,
    group_by_name: HashMap<String, usize>,
    first_bad: wgpu::Buffer,
    spare_banks: wgpu::Buffer,
    sums: Sums,
    /// The sums of the latest step, if rows were remapped since.
    replaced_sums: Option<Sums>,
    kernels: Kernels,
    cache: passes::Cache,
    monitor: Monitor,
    /// The weights that the caller last asked for. The GPU knows which are in place.
    weights: Weights,
    /// Whether any tensor has had a destination. Others are spared a search at each step.
    has_destinations: bool,
    dispatches: usize,
}

/// One tensor, and what the optimizer keeps for it.
#[derive(Debug)]
pub(crate) struct Entry {
    pub tensor: Tensor,
    pub group: usize,
    pub family: usize,
    /// Its place in its family.
    pub member: usize,
    class: usize,
    frozen: bool,
    /// Whether its values were sent to a destination, and it was not rebound since.
    moved: bool,
    tilings: ByPurpose<Tiling>,
    memory: Memory,
}

impl Entry {
    /// Whether the rule is applied to it.
    fn steps(&self) -> bool {
        !self.frozen && self.tensor.grad.is_some()
    }
}

impl Optimizer {
    /// Checks the recipe and the tensors, allocates the state and compiles the kernels. The tensors'
    /// values may be filled before or after this call.
    pub fn new(
        gpu: &Gpu,
        recipe: &Recipe,
        tensors: impl IntoIterator<Item = Tensor>,
    ) -> Result<Self> {
        let tensors: Vec<_> = tensors.into_iter().take(MAX_TENSORS + 1).collect();
        Error::check_limit(
            || "the number of tensors, at least,".into(),
            tensors.len() as u64,
            MAX_TENSORS as u64,
            "join small tensors into larger ones",
        )?;
        if tensors.is_empty() {
            return Err(Error::option("the optimizer", "tensors", "is empty; give at least one"));
        }
        let definitions = recipe.definitions()?;
        let named: Vec<_> = tensors.iter().map(|tensor| (tensor.name(), tensor.shape())).collect();
        let (groups, entry_by_name) = recipe.assign(&named)?;
        tensors.iter().try_for_each(Tensor::check)?;
        check_disjoint(&tensors)?;

        let limits = Limits::from(gpu.limits());
        let (families, places) = Family::gather(gpu, &definitions, &groups)?;
        let (mut classes, mut class_by_form) = (Vec::new(), HashMap::new());
        let mut entries = Vec::with_capacity(tensors.len());
        for ((tensor, group), (family, member)) in tensors.into_iter().zip(groups).zip(places) {
            let rule = &families[family].rule;
            let form = Form::of(&tensor, rule, recipe, group);
            let class = match class_by_form.entry((family, form)) {
                Slot::Occupied(known) => *known.get(),
                Slot::Vacant(unknown) => {
                    classes.push(Class::new(rule.clone(), form)?);
                    *unknown.insert(classes.len() - 1)
                }
            };
            let tilings = memory::tilings(&tensor, &classes[class], &limits)?;
            entries.push(Entry {
                tensor,
                group,
                family,
                member,
                class,
                frozen: false,
                moved: false,
                tilings,
                memory: Memory::default(),
            });
        }
        let sums = Sums::new(gpu, recipe, &classes, &entries.iter().collect::<Vec<_>>())?;
        memory::allocate(gpu, &classes, entries.iter_mut())?;

        let control =
            abi::Control { loss_scale: recipe.stages.first_scale() as f32, ..Default::default() };
        let mut optimizer = Self {
            gpu: gpu.clone(),
            recipe: recipe.clone(),
            definitions,
            has_destinations: entries.iter().any(|entry| entry.tensor.has_destination()),
            entries,
            families,
            position: Position::default(),
            lr_factor: 1.0,
            control: gpu.upload(
                "the step's decisions",
                bytemuck::bytes_of(&control),
                WORKING | wgpu::BufferUsages::UNIFORM,
            )?,
            limits,
            classes,
            entry_by_name,
            group_by_name: (0..)
                .zip(&recipe.groups)
                .map(|(index, group)| (group.name.clone(), index))
                .collect(),
            first_bad: gpu.allocate("the first bad tensor", 4, WORKING)?,
            spare_banks: gpu.allocate(
                "spare bindings",
                Role::CALLERS.len() as u64 * u64::from(MOST_BANKS) * limits.alignment,
                WORKING,
            )?,
            sums,
            replaced_sums: None,
            kernels: Kernels::default(),
            cache: passes::Cache::default(),
            monitor: Monitor::new(gpu, &control)?,
            weights: Weights::Training,
            dispatches: 0,
        };
        optimizer.refresh()?;
        optimizer.plan_step(1)?;
        Ok(optimizer)
    }

    /// Every tensor, as last given, in the order of building.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = &Tensor> {
        self.entries.iter().map(|entry| &entry.tensor)
    }

    /// One f32: the factor by which the next backward pass must multiply the loss. It is 1 without
    /// [`Recipe::loss_scale`]. Bind it as a uniform or as read-only storage.
    pub fn loss_scale(&self) -> View {
        View::new(&self.control, 0, 1)
    }

    /// The f32 moving average of a tensor, to bind or read. While [`Weights::Average`] is in use, an
    /// f32 tensor's training weights lie here instead. Values written after building reach it with
    /// the first step or [`use_weights`](Self::use_weights). Ask again after
    /// [`remap_rows`](Self::remap_rows), which moves it.
    pub fn average(&self, tensor: &str) -> Result<&View> {
        let average = self.entry(tensor)?.memory.average.as_ref();
        average.ok_or_else(|| {
            Error::unsupported(tensor, "has no average; ask for one with `Recipe::ema`")
        })
    }

    /// The f32 array that a tensor's rule reads and the caller fills, such as
    /// [`Sophia`](crate::rules::Sophia)'s curvature. It starts at zero, and checkpoints keep it.
    /// Ask again after [`remap_rows`](Self::remap_rows), which moves it.
    pub fn input(&self, tensor: &str) -> Result<&View> {
        let input = self.entry(tensor)?.memory.input.as_ref();
        input.ok_or_else(|| Error::unsupported(tensor, "has a rule that takes no input"))
    }

    pub(crate) fn index_of(&self, name: &str) -> Result<usize> {
        let index = self.entry_by_name.get(name).copied();
        index.ok_or_else(|| Error::unknown("tensor", name, self.tensors().map(Tensor::name)))
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        Ok(&self.entries[self.index_of(name)?])
    }

    pub(crate) fn class(&self, entry: &Entry) -> &Class {
        &self.classes[entry.class]
    }
}

impl std::fmt::Debug for Optimizer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Optimizer")
            .field("recipe", &self.recipe)
            .field("tensors", &self.entries.len())
            .finish_non_exhaustive()
    }
}
