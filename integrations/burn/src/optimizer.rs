//! The optimizer of a whole Burn module.

use crate::fusion::{lower, resolve};
use crate::members::{Member, Members};
use crate::memory::Lease;
use crate::placement::{Placement, Renewed, describe};
use crate::rates::Rates;
use crate::{Error, Result};
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::Module;
use burn::optim::GradientsParams;
use burn::tensor::wgpu::WgpuSetup;
use burn::tensor::{DType, Tensor};
use std::collections::BTreeMap;
use std::io::{Read, Seek, Write};
use std::path::Path;
use wgpu_optim::rules::Rule;
use wgpu_optim::{
    Contents, Footprint, Gpu, Optimizer, Readback, Recipe, Stages, Statistics, Weights,
};

/// Steps every trainable parameter of a Burn module in a few dispatches. A step overwrites only
/// memory that nothing else holds, so clones of the model and of its gradients keep their values.
///
/// ```
/// use burn::{nn::LinearConfig, optim::GradientsParams, prelude::*};
/// use wgpu_optim_burn::{FusedOptimizer, Recipe, rules::AdamW};
///
/// let (device, setup) = Device::wgpu_options().init_with_setup()?;
/// let device = device.autodiff();
/// let mut model = LinearConfig::new(4, 1).init(&device);
///
/// let recipe = Recipe::new(AdamW::default()).clip_norm(1.0);
/// let mut optimizer = FusedOptimizer::new(&setup, &recipe, &model)?;
/// for _ in 0..10 {
///     let loss = model.forward(Tensor::<2>::ones([8, 4], &device)).square().mean();
///     let grads = GradientsParams::from_grads(loss.backward(), &model);
///     model = optimizer.step(1e-2, model, grads)?;
/// }
/// assert_eq!(optimizer.statistics()?.wait()?.applied_steps, 10);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct FusedOptimizer {
    gpu: Gpu,
    /// Between calls, its views name memory that Burn has taken back. So it is never handed out,
    /// and is bound anew before any call that touches parameters.
    core: Optimizer,
    members: Members,
    placement: Placement,
    rates: Rates,
    /// A learner hands over its checkpoint only with its first step.
    pub(crate) serves_learner: bool,
}

impl FusedOptimizer {
    /// Builds an optimizer for the parameters of `model` that require a gradient now. `setup` is
    /// the one that came with the model's device. The recipe sees each parameter under its path,
    /// such as `layers.0.linear.weight`; a tied one has the first of its paths.
    pub fn new(setup: &WgpuSetup, recipe: &Recipe, model: &impl Module) -> Result<Self> {
        let (gpu, members) = (Gpu::new(&setup.device, &setup.queue), Members::of(model)?);
        if !Lease::new(&members.device).is_on(&gpu)? {
            return Err(Error::OtherDevice { param: members.list[0].name.to_string() });
        }
        // Burn makes new gradients for each step, and the caller may still hold these.
        let recipe = recipe.clone().zero_grad(false);
        let (placement, mut lease) = (Placement::new(&members), Lease::new(&members.device));
        let core = Optimizer::new(&gpu, &recipe, placement.scratch(&members, &mut lease)?)?;
        Ok(Self {
            rates: Rates::new(&core, &members.list)?,
            gpu,
            core,
            members,
            placement,
            serves_learner: false,
        })
    }

    /// Takes one step, as Burn's `ModuleOptimizer::step` does, and does not wait for the GPU.
    ///
    /// `lr` is the rate of the recipe's default group, and the other groups keep their ratio to it.
    /// A parameter without a gradient keeps its values, state and step count. To go on after an
    /// error, pass a clone of the model, which copies no data.
    pub fn step<M: Module>(
        &mut self,
        lr: impl Into<ModuleLearningRate>,
        model: M,
        grads: GradientsParams,
    ) -> Result<M> {
        let mut lease = Lease::new(&self.members.device);
        let Renewed { model, ids, tensors, .. } =
            self.placement.renew(&self.members, &mut lease, model, grads)?;
        self.rates.apply(&mut self.core, &lr.into(), &self.members.list, &ids)?;
        self.core.rebind(tensors)?;
        let mut encoder = self.gpu.encoder();
        self.core.step(&mut encoder)?;
        self.gpu.submit(encoder)?;
        Ok(model)
    }

    /// A copy of `model` that holds the moving average, or the weights that a schedule-free rule is
    /// evaluated with. Training goes on with `model` itself.
    pub fn weights<M: Module>(&mut self, model: &M, weights: Weights) -> Result<M> {
        if self.serves_learner && self.core.schedule_step() == 0 {
            return Err(Error::NotStarted);
        }
        let mut lease = Lease::new(&self.members.device);
        // The copy has a placement of its own, so that the next step still finds the model at home.
        let (members, mut apart) = (&self.members, Placement::new(&self.members));
        let copy = apart.renew(members, &mut lease, model.clone(), GradientsParams::new())?;
        let discarded = apart.scratch(members, &mut lease)?;
        let mut encoder = self.gpu.encoder();
        self.core.rebind(copy.tensors)?;
        self.core.use_weights(&mut encoder, weights)?;
        // The core trades the average for the training weights, so it has to trade back.
        let places = members.list.iter().zip(copy.destinations).zip(discarded);
        self.core.rebind(places.map(|((member, shown), discarded)| {
            describe(member, shown).with_destination(discarded.values().clone())
        }))?;
        self.core.use_weights(&mut encoder, Weights::Training)?;
        self.gpu.submit(encoder)?;
        Ok(copy.model)
    }

    /// Fills the array that the rule of the parameter at `path` reads, such as
    /// [`Sophia`](wgpu_optim::rules::Sophia)'s curvature.
    pub fn set_input<const D: usize>(&mut self, path: &str, values: Tensor<D>) -> Result<()> {
        let (input, device) = (self.core.input(path)?, &self.members.device);
        let values = lower(values.cast(DType::F32), path)?;
        let shape = self.members.index_of(path).map(|index| self.members.list[index].shape.clone());
        let expected = shape.map(|shape| Member { name: path.into(), shape, dtype: DType::F32 });
        expected.map_or(Ok(()), |member| member.check(&values, device, path, "got an input of"))?;

        let mut lease = Lease::new(device);
        let source = lease.locate(resolve(device, vec![values])?)?.remove(0);
        lease.flush()?;
        let (mut encoder, size) = (self.gpu.encoder(), 4 * input.len);
        encoder.copy_buffer_to_buffer(
            &source.buffer,
            source.offset,
            &input.buffer,
            input.offset,
            size,
        );
        self.gpu.submit(encoder)?;
        Ok(())
    }

    /// Saves the state as a wgpu-optim checkpoint. Save the model with Burn.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.core.save(path, Contents::State)?)
    }

    /// As [`save`](Self::save), to any writer.
    pub fn save_to(&self, writer: impl Write) -> Result<()> {
        Ok(pollster::block_on(self.core.save_to(writer, Contents::State))?)
    }

    /// Goes on from a checkpoint, and returns how many steps came before it. Parameters in the file
    /// are left out: load the model with Burn.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<u64> {
        let _lease = self.bind_scratch()?;
        Ok(self.core.load(path)?.schedule_step)
    }

    /// As [`load`](Self::load), from any reader.
    pub fn load_from(&mut self, reader: impl Read + Seek) -> Result<u64> {
        let _lease = self.bind_scratch()?;
        Ok(self.core.load_from(reader)?.schedule_step)
    }

    /// See [`Optimizer::statistics`].
    pub fn statistics(&self) -> Result<Readback<Statistics>> {
        Ok(self.core.statistics()?)
    }

    /// See [`Optimizer::grad_norms`].
    pub fn grad_norms(&self) -> Result<Readback<BTreeMap<String, f64>>> {
        Ok(self.core.grad_norms()?)
    }

    /// See [`Optimizer::footprint`].
    pub fn footprint(&self) -> Footprint {
        self.core.footprint()
    }

    /// See [`Optimizer::edit_rule`]. The rate is the one that each step is given.
    pub fn edit_rule<R: Rule + Clone>(
        &mut self,
        group: &str,
        edit: impl FnOnce(&mut R),
    ) -> Result<()> {
        Ok(self.core.edit_rule(group, edit)?)
    }

    /// See [`Optimizer::edit_stages`].
    pub fn edit_stages(&mut self, edit: impl FnOnce(&mut Stages)) -> Result<()> {
        Ok(self.core.edit_stages(edit)?)
    }

    /// See [`Optimizer::report_metric`].
    pub fn report_metric(&mut self, metric: f64) {
        self.core.report_metric(metric);
    }

    fn bind_scratch(&mut self) -> Result<Lease> {
        let mut lease = Lease::new(&self.members.device);
        self.core.rebind(self.placement.scratch(&self.members, &mut lease)?)?;
        Ok(lease)
    }
}
