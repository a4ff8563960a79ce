//! Carries a [`FusedOptimizer`] through Burn's `Learner`, which only holds a `ModuleOptimizer`.
//!
//! That type steps one tensor at a time, and hides what it wraps. So [`optimize`] has it step a
//! stand-in parameter, whose state is the whole fused optimizer. This brings the optimizer out, and
//! puts its checkpoint in Burn's record.

use crate::{Error, FusedOptimizer, Result};
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::{Module, Param, ParamId};
use burn::optim::{
    GradientsParams, LearningRate, ModuleOptimizer, Optimizer, OptimizerRecord, RecordState,
    StateSink, StateSource,
};
use burn::tensor::{DType, Device, Tensor, TensorData};
use std::cell::Cell;
use std::io::Cursor;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The stand-in's id, under which the record keeps the checkpoint.
const STAND_IN: u64 = u64::from_be_bytes(*b"wgpu-opt");
const CHECKPOINT: &str = "checkpoint";

#[derive(Default)]
enum Handover {
    #[default]
    Unasked,
    Asked,
    Answered(SharedOptimizer),
    /// The checkpoint that a record held.
    Unpacked(TensorData),
}

thread_local! {
    static HANDOVER: Cell<Handover> = Cell::default();
}

/// The body of `TrainStep::optimize`, for a `Learner` that was given a [`FusedOptimizer`]. With one
/// of Burn's own optimizers, it takes that optimizer's step.
///
/// ```
/// use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
/// use burn::optim::{GradientsParams, ModuleOptimizer};
/// # use burn::{prelude::*, train::*};
/// # #[derive(Module, Debug)]
/// # struct Model { linear: burn::nn::Linear }
///
/// impl TrainStep for Model {
/// #   type Input = ();
/// #   type Output = RegressionOutput;
/// #   fn step(&self, _: ()) -> TrainOutput<RegressionOutput> { unimplemented!() }
///     fn optimize(self, optim: &mut ModuleOptimizer, lr: ModuleLearningRate, grads: GradientsParams) -> Self {
///         wgpu_optim_burn::optimize(self, optim, lr, grads)
///     }
/// }
/// ```
///
/// # Panics
/// With the message of any error in the step or in loading a checkpoint, since `TrainStep` cannot
/// return one.
pub fn optimize<M: Module>(
    model: M,
    optimizer: &mut ModuleOptimizer,
    lr: ModuleLearningRate,
    grads: GradientsParams,
) -> M {
    let Some(device) = model.devices().pop() else { return model };
    // A matrix, since Burn's Muon takes nothing else.
    let (id, tensor) = (ParamId::from(STAND_IN), Tensor::<2>::empty([1, 1], &device.inner()));
    let mut stand_in_grads = GradientsParams::new();
    stand_in_grads.register(id, tensor.clone());

    HANDOVER.set(Handover::Asked);
    let mut asked = optimizer.clone();
    asked.step(0.0, Param::initialized(id, tensor.autodiff()), stand_in_grads);
    let Handover::Answered(fused) = HANDOVER.take() else {
        drop(asked);
        return optimizer.step(lr, model, grads);
    };
    assert!(
        !asked.has_gradient_clipping(),
        "Burn's clipping does not reach a fused optimizer; use `Recipe::clip_norm` or `clip_value`"
    );
    *optimizer = asked;
    let stepped = fused.lock().step(lr, model, grads);
    stepped.unwrap_or_else(|error| panic!("the optimizer's step failed: {error}"))
}

/// A [`FusedOptimizer`] that stays within reach while a `Learner` has it, for its statistics or its
/// average. Give the learner `shared.clone().into()`.
#[derive(Clone, Debug)]
pub struct SharedOptimizer(Arc<Mutex<FusedOptimizer>>);

impl SharedOptimizer {
    /// Shares `optimizer`.
    pub fn new(optimizer: FusedOptimizer) -> Self {
        Self(Arc::new(Mutex::new(optimizer)))
    }

    /// The optimizer. A learner's step waits until the guard is dropped.
    pub fn lock(&self) -> MutexGuard<'_, FusedOptimizer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Loads a learner's checkpoint, such as `checkpoint/optim-4.bpk`, without training. Returns
    /// how many steps came before it. A resumed learner does the same, but only with its first step.
    pub fn load_record(&self, record: OptimizerRecord) -> Result<u64> {
        HANDOVER.set(Handover::Asked);
        drop(ModuleOptimizer::from(Carrier(self.clone())).load_record(record));
        match HANDOVER.take() {
            Handover::Unpacked(checkpoint) => {
                self.lock().load_from(Cursor::new(checkpoint.as_bytes()))
            }
            _ => Err(Error::OtherRecord),
        }
    }
}

impl From<SharedOptimizer> for ModuleOptimizer {
    fn from(shared: SharedOptimizer) -> Self {
        shared.lock().serves_learner = true;
        Carrier(shared).into()
    }
}

impl From<FusedOptimizer> for ModuleOptimizer {
    fn from(optimizer: FusedOptimizer) -> Self {
        SharedOptimizer::new(optimizer).into()
    }
}

#[derive(Clone)]
struct Carrier(SharedOptimizer);

#[derive(Clone)]
enum State {
    Live(SharedOptimizer),
    /// From a record. The next step loads it.
    Saved(TensorData),
}

impl Optimizer for Carrier {
    type State<const D: usize> = State;

    fn step<const D: usize>(
        &self,
        _lr: LearningRate,
        stand_in: Tensor<D>,
        _grad: Tensor<D>,
        state: Option<State>,
    ) -> (Tensor<D>, Option<State>) {
        assert!(
            matches!(HANDOVER.take(), Handover::Asked),
            "a fused optimizer steps a whole model on one device; call `wgpu_optim_burn::optimize` from the model's `TrainStep::optimize`"
        );
        if let Some(State::Saved(checkpoint)) = state {
            let loaded = self.0.lock().load_from(Cursor::new(checkpoint.as_bytes()));
            loaded.unwrap_or_else(|error| panic!("the optimizer cannot resume: {error}"));
        }
        HANDOVER.set(Handover::Answered(self.0.clone()));
        (stand_in, Some(State::Live(self.0.clone())))
    }

    fn to_device<const D: usize>(state: State, _device: &Device) -> State {
        state
    }
}

impl RecordState for State {
    fn state_flatten(&self, prefix: &str, out: &mut StateSink) {
        let checkpoint = match self {
            Self::Saved(checkpoint) => checkpoint.clone(),
            Self::Live(shared) => {
                let mut bytes = Vec::new();
                let saved = shared.lock().save_to(&mut bytes);
                saved.unwrap_or_else(|error| panic!("the optimizer cannot be saved: {error}"));
                let len = bytes.len();
                TensorData::from_bytes_vec(bytes, [len], DType::U8)
            }
        };
        out.push_tensor(prefix, CHECKPOINT, checkpoint);
    }

    fn state_unflatten(prefix: &str, source: &mut StateSource, _device: &Device) -> Option<Self> {
        let checkpoint = source.take_tensor(prefix, CHECKPOINT);
        match HANDOVER.take() {
            // With `None`, Burn would go on from empty state without a word.
            Handover::Unasked => {
                Some(Self::Saved(checkpoint.unwrap_or_else(|| panic!("{}", Error::OtherRecord))))
            }
            asked => {
                HANDOVER.set(checkpoint.map_or(asked, Handover::Unpacked));
                None
            }
        }
    }
}
