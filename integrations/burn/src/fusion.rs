//! Crosses Burn's lazy fusion layer. Its server has a thread of its own, so all tensors cross in one
//! operation, instead of one round trip each.

use crate::{Error, Result};
use burn::tensor::{DType, Shape, Tensor};
use burn_cubecl::fusion::FusionCubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{CubeBackend, CubeDevice};
use burn_fusion::stream::{Operation, StreamId};
use burn_fusion::{Client, ExecutionError, FusionHandle, FusionTensor, NoOp, get_client};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, TensorId, TensorIr};
use burn_wgpu::Wgpu;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Mutex, PoisonError};

/// A tensor of any rank, whose values may not have been computed yet.
pub(crate) type Lazy = FusionTensor<FusionCubeRuntime>;
type Handles = HandleContainer<FusionHandle<FusionCubeRuntime>>;

/// Drops the tensor's rank and autodiff node. `param` is for errors.
pub(crate) fn lower<const D: usize>(tensor: Tensor<D>, param: &str) -> Result<Lazy> {
    let device = tensor.device();
    let lazy = tensor.inner().try_into_primitive::<Wgpu>().ok();
    // Every CubeCL runtime shares the one backend type.
    lazy.filter(|lazy| matches!(lazy.client.device(), CubeDevice::Wgpu(_)))
        .ok_or_else(|| Error::NotWgpu { param: param.into(), device: format!("{device:?}") })
}

/// The inverse of [`lower`], without autodiff.
pub(crate) fn raise<const D: usize>(lazy: Lazy) -> Tensor<D> {
    Tensor::from_primitive::<Wgpu>(lazy)
}

/// Launches the work that computes `tensors`, and returns where their values will lie.
pub(crate) fn resolve(device: &CubeDevice, tensors: Vec<Lazy>) -> Result<Vec<CubeTensor>> {
    let client = get_client::<CubeBackend>(device);
    let inputs: Vec<_> = tensors.into_iter().map(Lazy::into_ir).collect();
    let description = CustomOpIr::new("wgpu-optim resolve", &inputs, &[]);
    let (sender, receiver) = channel();
    run(&client, description, Take { inputs, sender })?;
    receiver.try_recv().map_err(|_| {
        Error::burn("an operation that computes one of them failed; read them to see why")
    })
}

/// Tensors that have no memory yet. They may be dropped, but not used before [`Promise::keep`].
/// A module can take them in the same walk that frees its old tensors, whose memory they may reuse.
pub(crate) fn promise<'a>(
    device: &CubeDevice,
    forms: impl Iterator<Item = (&'a Shape, DType)>,
) -> (Vec<Lazy>, Promise) {
    let client = get_client::<CubeBackend>(device);
    let describe = |(shape, dtype): (&Shape, _)| {
        TensorIr::uninit(client.create_empty_handle(), shape.clone(), dtype)
    };
    let outputs: Vec<_> = forms.map(describe).collect();
    let description = OperationIr::Custom(CustomOpIr::new("wgpu-optim promise", &[], &outputs));
    let tensors = client.register(StreamId::current(), description, NoOp::<CubeBackend>::new());
    (tensors, Promise { ids: outputs.iter().map(|output| output.id).collect(), client })
}

pub(crate) struct Promise {
    client: Client<FusionCubeRuntime>,
    ids: Vec<TensorId>,
}

impl Promise {
    /// Gives each promised tensor its memory.
    pub fn keep(self, tensors: Vec<CubeTensor>) -> Result<()> {
        let give = Give(Mutex::new(self.ids.into_iter().zip(tensors).collect()));
        run(&self.client, CustomOpIr::new("wgpu-optim keep", &[], &[]), give)
    }
}

/// Runs `operation` after all that this thread has queued.
fn run(
    client: &Client<FusionCubeRuntime>,
    description: CustomOpIr,
    operation: impl Operation<FusionCubeRuntime> + 'static,
) -> Result<()> {
    client.register(StreamId::current(), OperationIr::Custom(description), operation);
    client.try_sync(|| ()).map_err(|error| Error::burn(format!("{error:?}")))
}

#[derive(Debug)]
struct Take {
    inputs: Vec<TensorIr>,
    sender: Sender<Vec<CubeTensor>>,
}

impl Operation<FusionCubeRuntime> for Take {
    fn execute(&self, handles: &mut Handles) -> Result<(), ExecutionError> {
        let tensors = self.inputs.iter().map(|ir| handles.get_float_tensor::<CubeBackend>(ir));
        // The receiver is gone only if the step has already failed.
        self.sender.send(tensors.collect()).ok();
        Ok(())
    }
}

#[derive(Debug)]
struct Give(Mutex<Vec<(TensorId, CubeTensor)>>);

impl Operation<FusionCubeRuntime> for Give {
    fn execute(&self, handles: &mut Handles) -> Result<(), ExecutionError> {
        for (id, tensor) in self.0.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            handles.register_float_tensor::<CubeBackend>(&id, tensor);
        }
        Ok(())
    }
}
