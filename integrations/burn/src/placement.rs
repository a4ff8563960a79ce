//! Decides where a step reads and writes each parameter.

use crate::Result;
use crate::blocks::{Block, is_private};
use crate::fusion::{promise, resolve};
use crate::members::{Member, Members};
use crate::memory::Lease;
use burn::module::{Module, ParamId};
use burn::optim::GradientsParams;
use burn_cubecl::cubecl::server::Handle;
use wgpu_optim::{Tensor, View};

/// Each block, with the memory that the latest step wrote it to.
#[derive(Debug)]
pub(crate) struct Placement(Vec<(Block, Option<Handle>)>);

/// A model whose new values are still to be written. Each list has one item for each member.
pub(crate) struct Renewed<M> {
    pub model: M,
    pub ids: Vec<ParamId>,
    /// The old values and the gradients, with a destination unless the step is in place.
    pub tensors: Vec<Tensor>,
    /// Where the model's new values lie.
    pub destinations: Vec<View>,
}

pub(crate) fn describe(member: &Member, values: View) -> Tensor {
    Tensor::new(member.name.clone(), member.shape.as_slice(), values, None)
}

impl Placement {
    pub fn new(members: &Members) -> Self {
        Self(Block::plan(members).into_iter().map(|block| (block, None)).collect())
    }

    /// Gives `model` new tensors, and submits Burn's work on the old ones and on `grads`. A block
    /// stays where it is if `model` was all that held it.
    pub fn renew<M: Module>(
        &mut self,
        members: &Members,
        lease: &mut Lease,
        model: M,
        grads: GradientsParams,
    ) -> Result<Renewed<M>> {
        let forms = members.list.iter().map(|member| (&member.shape, member.dtype));
        let (new, promise) = promise(&members.device, forms);
        let (model, taken) = members.exchange(model, grads, new)?;

        let ids = taken.iter().map(|taken| taken.id).collect();
        let has_grads: Vec<_> = taken.iter().map(|taken| taken.grad.is_some()).collect();
        let (mut lazy, grads): (Vec<_>, Vec<_>) =
            taken.into_iter().map(|taken| (taken.values, taken.grad)).unzip();
        lazy.extend(grads.into_iter().flatten());
        let mut resolved = resolve(&members.device, lazy)?.into_iter();
        // Burn's queued kernels hold the memory that they read.
        lease.flush()?;

        let (mut sources, mut new, mut destinations) = (Vec::new(), Vec::new(), Vec::new());
        for (block, memory) in &mut self.0 {
            let mut values: Vec<_> = resolved.by_ref().take(block.members.len()).collect();
            let mut reused = None;
            if let Some(home) = memory.take().filter(|home| block.holds(home, &values)) {
                // The old tensors count as holders, so they are made again after the count.
                values.clear();
                reused = is_private(&home).then(|| home.clone());
                values = block.tensors(&home, members, lease);
            }
            let memory = memory.insert(reused.unwrap_or_else(|| block.allocate(lease)));
            sources.append(&mut values);
            new.extend(block.tensors(memory, members, lease));
            destinations.extend(block.views(memory, members, lease)?);
        }
        promise.keep(new)?;
        sources.extend(resolved);
        let mut values = lease.locate(sources)?;
        lease.flush()?;

        let mut grads = values.split_off(members.list.len()).into_iter();
        let places = members.list.iter().zip(values).zip(has_grads).zip(&destinations);
        let tensors = places.map(|(((member, values), has_grad), destination)| {
            let in_place = values == *destination;
            let tensor =
                describe(member, values).with_grad(has_grad.then(|| grads.next()).flatten());
            if in_place { tensor } else { tensor.with_destination(destination.clone()) }
        });
        Ok(Renewed { model, ids, tensors: tensors.collect(), destinations })
    }

    /// Uninitialized stand-ins for the parameters, for calls that have no model. Whatever the core
    /// starts from them, it starts again from the model until a step has been applied.
    pub fn scratch(&self, members: &Members, lease: &mut Lease) -> Result<Vec<Tensor>> {
        let mut views = Vec::new();
        for (block, _) in &self.0 {
            views.extend(block.views(&block.allocate(lease), members, lease)?);
        }
        lease.flush()?;
        Ok(members.list.iter().zip(views).map(|(member, view)| describe(member, view)).collect())
    }
}
