//! The optimizer of a whole Burn module.

use crate::fusion::{adopt, lower, resolve};
use crate::members::{Member, Members, Taken};
use crate::memory::Lease;
use crate::rates::Rates;
use crate::{Error, Result};
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::Module;
use burn::optim::GradientsParams;
use burn::tensor::wgpu::WgpuSetup;
use burn::tensor::{DType, Tensor};
use burn_cubecl::tensor::CubeTensor;
use std::collections::BTreeMap;
use std::io::{Read, Seek, Write};
use std::path::Path;
use wgpu_optim::rules::Rule;
use wgpu_optim::{
    Contents, Footprint, Gpu, Optimizer, Readback, Recipe, Stages, Statistics, View, Weights,
};

/// Steps every trainable parameter of a Burn module in a few dispatches. A step writes new tensors,
/// so clones of the model and of its gradients keep their values.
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
    rates: Rates,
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
        let (_lease, tensors) = scratch(&members)?;
        let core = Optimizer::new(&gpu, &recipe, tensors)?;
        Ok(Self { rates: Rates::new(&core, &members.list)?, gpu, core, members })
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
        let (model, taken, destinations) = self.renew(&mut lease, model, grads)?;
        self.rates.apply(&mut self.core, &lr.into(), &self.members.list, &taken)?;
        self.bind(&mut lease, taken, &destinations)?;
        let mut encoder = self.gpu.encoder();
        self.core.step(&mut encoder)?;
        self.gpu.submit(encoder)?;
        Ok(model)
    }

    /// A copy of `model` that holds the moving average, or the weights that a schedule-free rule is
    /// evaluated with. Training goes on with `model` itself.
    pub fn weights<M: Module>(&mut self, model: &M, weights: Weights) -> Result<M> {
        let mut lease = Lease::new(&self.members.device);
        let (copy, taken, shown) = self.renew(&mut lease, model.clone(), GradientsParams::new())?;
        let (_, discarded) = allocate(&mut lease, &self.members)?;
        self.bind(&mut lease, taken, &shown)?;
        let mut encoder = self.gpu.encoder();
        self.core.use_weights(&mut encoder, weights)?;
        // The core trades the average for the training weights, so it has to trade back.
        self.core.rebind(self.members.list.iter().zip(shown).zip(discarded).map(
            |((member, shown), discarded)| describe(member, shown).with_destination(discarded),
        ))?;
        self.core.use_weights(&mut encoder, Weights::Training)?;
        self.gpu.submit(encoder)?;
        Ok(copy)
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

    /// Gives `model` new tensors, which the caller must fill through the views returned.
    fn renew<M: Module>(
        &self,
        lease: &mut Lease,
        model: M,
        grads: GradientsParams,
    ) -> Result<(M, Vec<Taken>, Vec<View>)> {
        let (tensors, views) = allocate(lease, &self.members)?;
        let new = adopt(&self.members.device, tensors);
        let (model, taken) = self.members.exchange(model, grads, new)?;
        Ok((model, taken, views))
    }

    /// Tells the core where everything lies, and submits Burn's work on it.
    fn bind(&mut self, lease: &mut Lease, taken: Vec<Taken>, destinations: &[View]) -> Result<()> {
        let has_grads: Vec<_> = taken.iter().map(|taken| taken.grad.is_some()).collect();
        let lazy = taken.into_iter().flat_map(|taken| [Some(taken.values), taken.grad]).flatten();
        let mut views = lease.locate(resolve(&self.members.device, lazy.collect())?)?.into_iter();
        lease.flush()?;
        let places = self.members.list.iter().zip(has_grads).zip(destinations);
        Ok(self.core.rebind(places.map_while(|((member, has_grad), destination)| {
            let tensor = describe(member, views.next()?).with_destination(destination.clone());
            Some(if has_grad { tensor.with_grad(views.next()) } else { tensor })
        }))?)
    }

    fn bind_scratch(&mut self) -> Result<Lease> {
        let (lease, tensors) = scratch(&self.members)?;
        self.core.rebind(tensors)?;
        Ok(lease)
    }
}

fn describe(member: &Member, values: View) -> wgpu_optim::Tensor {
    wgpu_optim::Tensor::new(member.name.clone(), member.shape.as_slice(), values, None)
}

fn allocate(lease: &mut Lease, members: &Members) -> Result<(Vec<CubeTensor>, Vec<View>)> {
    lease.allocate(members.list.iter().map(|member| (&member.shape, member.dtype)))
}

/// Stand-ins for the parameters, for calls that have no model. Whatever the core starts from them,
/// it starts again from the model until a step has been applied.
fn scratch(members: &Members) -> Result<(Lease, Vec<wgpu_optim::Tensor>)> {
    let mut lease = Lease::new(&members.device);
    let (_, views) = allocate(&mut lease, members)?;
    lease.flush()?;
    let tensors = members.list.iter().zip(views).map(|(member, view)| describe(member, view));
    Ok((lease, tensors.collect()))
}
