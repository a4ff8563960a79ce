//! Crosses Burn's lazy fusion layer. Its server has a thread of its own, so all tensors cross in one
//! operation, instead of one round trip each.

use crate::{Error, Result};
use burn::tensor::Tensor;
use burn_cubecl::fusion::FusionCubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{CubeBackend, CubeDevice};
use burn_fusion::stream::{Operation, StreamId};
use burn_fusion::{ExecutionError, FusionHandle, FusionTensor, get_client};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, TensorIr};
use burn_wgpu::Wgpu;
use std::sync::mpsc::{Receiver, Sender, channel};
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
    let (sender, receiver): (_, Receiver<_>) = channel();
    client.register(StreamId::current(), OperationIr::Custom(description), Take { inputs, sender });
    client.try_sync(|| ()).map_err(|error| Error::burn(format!("{error:?}")))?;
    receiver.try_recv().map_err(|_| {
        Error::burn("an operation that computes one of them failed; read them to see why")
    })
}

/// Hands `tensors` to Burn.
pub(crate) fn adopt(device: &CubeDevice, tensors: Vec<CubeTensor>) -> Vec<Lazy> {
    let client = get_client::<CubeBackend>(device);
    let describe = |tensor: &CubeTensor| {
        TensorIr::uninit(client.create_empty_handle(), tensor.meta.shape().clone(), tensor.dtype)
    };
    let outputs: Vec<_> = tensors.iter().map(describe).collect();
    let description = CustomOpIr::new("wgpu-optim adopt", &[], &outputs);
    let give = Give { outputs, tensors: Mutex::new(tensors) };
    client.register(StreamId::current(), OperationIr::Custom(description), give)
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
struct Give {
    outputs: Vec<TensorIr>,
    tensors: Mutex<Vec<CubeTensor>>,
}

impl Operation<FusionCubeRuntime> for Give {
    fn execute(&self, handles: &mut Handles) -> Result<(), ExecutionError> {
        let mut tensors = self.tensors.lock().unwrap_or_else(PoisonError::into_inner);
        for (ir, tensor) in self.outputs.iter().zip(tensors.drain(..)) {
            handles.register_float_tensor::<CubeBackend>(&ir.id, tensor);
        }
        Ok(())
    }
}
