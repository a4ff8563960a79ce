//! All tests share one binary, since each links Burn, and one device, as a program's threads would.

mod errors;
#[path = "../../examples/transformer/model.rs"]
mod model;
mod parameters;
mod recipes;
mod training;

use burn::module::{Module, ModuleVisitor, Param};
use burn::optim::GradientsParams;
use burn::prelude::*;
use burn::tensor::wgpu::WgpuSetup;
use std::sync::LazyLock;
use wgpu_optim::Dtype;
use wgpu_optim::harness::starting_values;
use wgpu_optim_burn::{FusedOptimizer, Recipe, rules::Sgd};

static WGPU: LazyLock<(Device, WgpuSetup)> =
    LazyLock::new(|| Device::wgpu_options().init_with_setup().expect("a wgpu adapter"));

type Matrix = Param<Tensor<2>>;

fn device() -> Device {
    WGPU.0.clone().autodiff()
}

fn fused(recipe: &Recipe, model: &impl Module) -> FusedOptimizer {
    FusedOptimizer::new(&WGPU.1, recipe, model).unwrap()
}

fn sgd() -> Recipe {
    Recipe::new(Sgd::default())
}

fn tensor(rows: impl Into<TensorData>) -> Tensor<2> {
    Tensor::from_data(rows, &WGPU.0)
}

fn matrix(rows: impl Into<TensorData>) -> Matrix {
    Param::from_data(rows, &device())
}

fn noise(shape: [usize; 2], seed: u32) -> TensorData {
    TensorData::new(starting_values((shape[0] * shape[1]) as u64, Dtype::F32, seed.into()), shape)
}

fn grads<'a>(pairs: impl IntoIterator<Item = (&'a Matrix, Tensor<2>)>) -> GradientsParams {
    let mut grads = GradientsParams::new();
    pairs.into_iter().for_each(|(param, grad)| grads.register(param.id, grad));
    grads
}

fn read<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().try_into_vec_as().unwrap()
}

/// Every float of a module, in the order of its fields.
fn values(module: &impl Module) -> Vec<f32> {
    struct Values(Vec<f32>);
    impl ModuleVisitor for Values {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.0.extend(read(param.val()));
        }
    }
    let mut values = Values(Vec::new());
    module.visit(&mut values);
    values.0
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "at {index}: {found}, not {expected}");
    }
}
