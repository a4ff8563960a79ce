//! Walks a Burn module: lists the parameters to train, and exchanges their tensors for new ones.

use crate::fusion::{Lazy, lower, raise};
use crate::memory::core_dtype;
use crate::{Error, Result};
use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::optim::GradientsParams;
use burn::tensor::{DType, Shape, Tensor};
use burn_cubecl::CubeDevice;
use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// A parameter that the optimizer trains.
#[derive(Debug)]
pub(crate) struct Member {
    /// Its first path. Unlike an id, a path is the same in every run and after loading a record.
    pub name: Arc<str>,
    pub shape: Shape,
    pub dtype: DType,
}

/// The parameters that required a gradient when the optimizer was built.
#[derive(Debug)]
pub(crate) struct Members {
    pub list: Vec<Member>,
    pub device: CubeDevice,
    by_name: HashMap<Arc<str>, usize>,
    /// The later paths of tied parameters, and the member of each.
    ties: HashMap<String, usize>,
    tied: HashSet<usize>,
}

/// What a module held for one member.
pub(crate) struct Taken {
    pub id: ParamId,
    pub values: Lazy,
    pub grad: Option<Lazy>,
}

/// Field names and indices joined by dots, as Burn's `ParamGroup` sees them.
#[derive(Default)]
struct Path {
    text: String,
    parents: Vec<usize>,
}

impl Path {
    fn enter(&mut self, name: &str) {
        self.parents.push(self.text.len());
        if !self.text.is_empty() {
            self.text.push('.');
        }
        self.text.push_str(name);
    }

    fn exit(&mut self) {
        self.text.truncate(self.parents.pop().unwrap_or(0));
    }
}

/// Implements the two methods that Burn's visitors and mappers have in common.
macro_rules! follow_path {
    () => {
        fn enter_module(&mut self, name: &str, _container: &str) {
            self.path.enter(name);
        }

        fn exit_module(&mut self, _name: &str, _container: &str) {
            self.path.exit();
        }
    };
}

#[derive(Default)]
struct Census {
    path: Path,
    found: Vec<(String, ParamId, Result<Lazy>)>,
}

impl ModuleVisitor for Census {
    follow_path!();

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if param.is_require_grad() && param.shape().num_elements() > 0 {
            let path = &self.path.text;
            self.found.push((path.clone(), param.id, lower(param.base(), path)));
        }
    }
}

impl Members {
    pub fn of(model: &impl Module) -> Result<Self> {
        let mut census = Census::default();
        model.visit(&mut census);
        let (mut list, mut device) = (Vec::new(), None);
        let (mut by_id, mut ties) = (HashMap::new(), HashMap::new());
        for (path, id, lazy) in census.found {
            let lazy = lazy?;
            if core_dtype(lazy.dtype).is_none() {
                let problem = format!("is {}; cast it to f32, bf16 or f16", lazy.dtype.name());
                return Err(Error::parameter(&path, problem));
            }
            let device = device.get_or_insert_with(|| lazy.client.device().clone());
            let index = *by_id.entry(id).or_insert(list.len());
            if index == list.len() {
                let (shape, dtype) = (lazy.shape.clone(), lazy.dtype);
                list.push(Member { name: path.as_str().into(), shape, dtype });
            } else {
                ties.insert(path.clone(), index);
            }
            list[index].check(&lazy, device, &path, "is")?;
        }
        Ok(Self {
            by_name: list.iter().map(|member| member.name.clone()).zip(0..).collect(),
            tied: ties.values().copied().collect(),
            device: device.ok_or(Error::NothingToTrain)?,
            list,
            ties,
        })
    }

    /// The member at `path`.
    pub fn index_of(&self, path: &str) -> Option<usize> {
        self.by_name.get(path).or_else(|| self.ties.get(path)).copied()
    }

    /// Puts `new`, one for each member, in `model`, and returns what was there.
    pub fn exchange<M: Module>(
        &self,
        model: M,
        grads: GradientsParams,
        new: Vec<Lazy>,
    ) -> Result<(M, Vec<Taken>)> {
        let mut exchange = Exchange {
            members: self,
            path: Path::default(),
            grads,
            taken: self.list.iter().map(|_| None).collect(),
            new,
            leaves: HashMap::new(),
            error: None,
        };
        let model = model.map(&mut exchange);
        exchange.error.map_or(Ok(()), Err)?;
        let taken = exchange.taken.into_iter().zip(&self.list).map(|(taken, member)| {
            let problem = "is not in this model; give the one that the optimizer was built for";
            taken.ok_or_else(|| Error::parameter(&member.name, problem))
        });
        Ok((model, taken.collect::<Result<_>>()?))
    }
}

impl Member {
    /// Checks that `lazy` has this member's shape and type. `verb` says what it is to `path`.
    pub fn check(&self, lazy: &Lazy, device: &CubeDevice, path: &str, verb: &str) -> Result<()> {
        if lazy.client.device() != device {
            return Err(Error::OtherDevice { param: path.into() });
        }
        if (&lazy.shape, lazy.dtype) != (&self.shape, self.dtype) {
            let [found, built] = [(&lazy.shape, lazy.dtype), (&self.shape, self.dtype)]
                .map(|(shape, dtype)| format!("{} {:?}", dtype.name(), shape.as_slice()));
            let problem = format!(
                "{verb} {found}, where the optimizer has {built} for {:?}; make them agree",
                self.name
            );
            return Err(Error::parameter(path, problem));
        }
        Ok(())
    }
}

struct Exchange<'a> {
    members: &'a Members,
    path: Path,
    grads: GradientsParams,
    taken: Vec<Option<Taken>>,
    new: Vec<Lazy>,
    /// The new `Tensor<D>` of each tied member. Its places must share one autodiff leaf, or their
    /// gradients would not add up.
    leaves: HashMap<usize, Box<dyn Any>>,
    error: Option<Error>,
}

impl Exchange<'_> {
    fn replace<const D: usize>(
        &mut self,
        id: ParamId,
        old: &Tensor<D>,
    ) -> Result<Option<Tensor<D>>> {
        let (path, grad) = (self.path.text.as_str(), self.grads.remove::<D>(id));
        let Some(index) = self.members.index_of(path) else {
            return match grad {
                Some(_) if old.shape().num_elements() > 0 => {
                    Err(Error::NotTrained { param: path.into() })
                }
                _ => Ok(None),
            };
        };
        let (member, device) = (&self.members.list[index], &self.members.device);
        let checked = |tensor, verb| {
            let lazy = lower(tensor, path)?;
            member.check(&lazy, device, path, verb).map(|()| lazy)
        };
        let values = checked(old.clone(), "is")?;
        let grad = grad.map(|grad| checked(grad.cast(member.dtype), "has a gradient of"));
        let taken = self.taken[index].get_or_insert(Taken { id, values, grad: grad.transpose()? });
        if taken.id != id {
            let problem = format!("is no longer tied to {:?}; build a new optimizer", member.name);
            return Err(Error::parameter(path, problem));
        }
        let new = || with_context_of(old, raise(self.new[index].clone()));
        if !(old.is_require_grad() && self.members.tied.contains(&index)) {
            return Ok(Some(new()));
        }
        Ok(self.leaves.entry(index).or_insert_with(|| Box::new(new())).downcast_ref().cloned())
    }
}

/// Gives `new` the autodiff settings of `old`.
fn with_context_of<const D: usize>(old: &Tensor<D>, new: Tensor<D>) -> Tensor<D> {
    let Some(strategy) = old.gradient_checkpointing_strategy() else { return new };
    let new = new.autodiff().with_gradient_checkpointing_strategy(strategy);
    if old.is_require_grad() { new.require_grad() } else { new }
}

impl ModuleMapper for Exchange<'_> {
    follow_path!();

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        match self.replace(param.id, &param) {
            Ok(Some(new)) => param.map(|_| new),
            Ok(None) => param,
            Err(error) => {
                self.error.get_or_insert(error);
                param
            }
        }
    }
}
