//! The forms that Burn's parameters and gradients take.

use crate::{Matrix, assert_close, device, fused, grads, matrix, noise, read, sgd, tensor, values};
use burn::module::{Param, ParamGroup};
use burn::nn::{BatchNormConfig, LinearConfig};
use burn::optim::{AdamWConfig, GradientsParams, SgdConfig};
use burn::prelude::*;
use burn::tensor::{DType, GradientCheckpointingStrategy};
use wgpu_optim_burn::{Recipe, rules::AdamW};

#[test]
fn transposed_sliced_and_broadcast_tensors_are_read_in_order() {
    let transposed = Param::from_tensor(tensor([[1., 3.], [2., 4.]]).transpose().autodiff());
    let model = vec![transposed, matrix([[0.; 2]; 2]), matrix([[0.; 2]; 2])];
    let grads = grads(model.iter().zip([
        tensor([[10., 30.], [20., 40.]]).transpose(),
        tensor([[9., 1., 2.], [9., 3., 4.]]).narrow(1, 1, 2),
        tensor([[5., 6.]]).expand([2, 2]),
    ]));
    let model = fused(&sgd(), &model).step(1.0, model, grads).unwrap();
    assert_eq!(values(&model), [-9., -18., -27., -36., -1., -2., -3., -4., -5., -6., -5., -6.]);
}

#[test]
fn tensors_that_share_memory_are_stepped_apart_and_left_alone() {
    let shared = tensor([[1., 2.]]);
    let model = [(); 2].map(|()| Param::from_tensor(shared.clone().autodiff()));
    let grads = grads(model.iter().map(|param| (param, shared.clone())));
    let model = fused(&sgd().zero_grad(true), &model).step(0.5, model, grads).unwrap();
    assert_eq!(values(&model), [0.5, 1., 0.5, 1.]);
    assert_eq!(read(shared), [1., 2.]);
}

#[test]
fn burn_can_slice_and_overwrite_a_stepped_parameter() {
    let model = [matrix(noise([4, 64], 0)), matrix(noise([4, 64], 1)), matrix(noise([3, 5], 2))];
    let expected = values(&model);
    let grads = grads(model.iter().map(|param| (param, param.val().inner().zeros_like())));
    let [first, middle, last] = fused(&sgd(), &model).step(1.0, model, grads).unwrap();
    assert_eq!(read(middle.val().inner().narrow(0, 1, 2)), expected[320..448]);
    assert_eq!(read(middle.into_value().inner().mul_scalar(0.0)), [0.; 256]);
    assert_eq!(values(&(first, last)), [&expected[..256], &expected[512..]].concat());
}

#[test]
fn a_missing_gradient_leaves_values_and_state_as_burn_does() {
    let model = vec![matrix(noise([3, 5], 0)), matrix(noise([4, 4], 1)), matrix(noise([1, 1], 2))];
    let recipe = Recipe::new(AdamW { eps: 1e-5, weight_decay: 0.1, ..AdamW::default() });
    let (mut ours, mut burns) =
        (fused(&recipe, &model), AdamWConfig::new().with_weight_decay(0.1).init());
    let (mut found, mut expected) = (model.clone(), model.clone());
    for (step, present) in (10..).zip([0b011, 0b001, 0b000, 0b110, 0b111]) {
        let some = || {
            let chosen = model.iter().enumerate().filter(|(index, _)| present >> index & 1 == 1);
            grads(chosen.map(|(_, param)| (param, tensor(noise(param.dims(), step)))))
        };
        found = ours.step(0.1, found, some()).unwrap();
        expected = burns.step(0.1, expected, some());
        assert_close(&values(&found), &values(&expected), 1e-5);
    }
}

#[test]
fn frozen_parameters_have_no_state_and_keep_their_values() {
    let backward = |model: &Vec<Matrix>| {
        let loss = model.iter().map(|param| param.val().sum()).reduce(|a, b| a + b).unwrap();
        GradientsParams::from_grads(loss.backward(), model)
    };
    let mut model = vec![matrix([[1.]]), matrix([[2.]]), matrix([[3.]]).no_grad()];
    let mut optimizer = fused(&sgd(), &model);
    assert_eq!(optimizer.footprint().params, 2);

    model = model.freeze_group(ParamGroup::from_path("1"));
    model = optimizer.step(1.0, model.clone(), backward(&model)).unwrap();
    assert_eq!(values(&model), [0., 2., 3.]);
    assert_eq!(
        model.iter().map(|param| param.is_require_grad()).collect::<Vec<_>>(),
        [true, false, false]
    );

    model = model.unfreeze_group(ParamGroup::from_path("1"));
    model = optimizer.step(1.0, model.clone(), backward(&model)).unwrap();
    assert_eq!(values(&model), [-1., 1., 3.]);
}

#[test]
fn tied_parameters_take_one_step_with_the_summed_gradient_and_stay_tied() {
    let weight = matrix([[1., 2.]]);
    let mut model = (weight.clone(), weight);
    let mut optimizer = fused(&sgd(), &model);
    assert_eq!(optimizer.footprint().params, 2);
    for _ in 0..3 {
        let loss = (model.0.val() + model.1.val() * 2.0).sum();
        let grads = GradientsParams::from_grads(loss.backward(), &model);
        model = optimizer.step(1.0, model, grads).unwrap();
    }
    assert_eq!(values(&model), [-8., -7., -8., -7.]);
}

#[test]
fn running_statistics_and_gradient_checkpointing_are_kept() {
    let device = device().gradient_checkpointing();
    let linear = LinearConfig::new(3, 2).init(&device);
    let model = (linear, BatchNormConfig::new(2).init(&device));
    let output =
        model.1.forward(model.0.forward(Tensor::<2>::from_data(noise([4, 3], 0), &device)));
    let backward =
        |output: Tensor<2>| GradientsParams::from_grads(output.exp().sum().backward(), &model);
    let grads = backward(output);
    let mut copies = GradientsParams::new();
    copies.register(model.0.weight.id, grads.get::<2>(model.0.weight.id).unwrap());
    for param in [model.0.bias.as_ref().unwrap(), &model.1.gamma, &model.1.beta] {
        copies.register(param.id, grads.get::<1>(param.id).unwrap());
    }
    let found = fused(&sgd(), &model).step(0.1, model.clone(), grads).unwrap();
    let expected = SgdConfig::new().init().step(0.1, model, copies);
    assert_close(&values(&found.valid()), &values(&expected.valid()), 1e-6);
    let strategy = found.0.weight.gradient_checkpointing_strategy();
    assert_eq!(strategy, Some(GradientCheckpointingStrategy::Balanced));
}

#[test]
fn half_precision_parameters_keep_their_type() {
    let half =
        |values: [[f32; 3]; 1]| Tensor::<2>::from_data(values, (&device().inner(), DType::F16));
    let model =
        [[[1., 2., 3.]], [[4., 5., 6.]]].map(|values| Param::from_tensor(half(values).autodiff()));
    let grads = grads(model.iter().map(|param| (param, half([[1., 2., 4.]]))));
    let model = fused(&sgd(), &model).step(0.25, model, grads).unwrap();
    assert_eq!(model[1].dtype(), DType::F16);
    assert_eq!(values(&model), [0.75, 1.5, 2., 3.75, 4.5, 5.]);
}

#[test]
fn work_that_burn_has_not_run_yet_is_ordered_around_the_step() {
    let mut model = matrix([[1.; 300]]);
    let mut optimizer = fused(&sgd(), &model);
    let mut unread = Vec::new();
    for _ in 0..5 {
        unread.push(model.val().inner() * 3.0);
        let old = model.val().inner();
        let from_another_thread = std::thread::spawn(move || old * -1.0).join().unwrap();
        let grads = grads([(&model, from_another_thread)]);
        model = optimizer.step(1.0, model, grads).unwrap();
    }
    assert_eq!(values(&model), [32.; 300]);
    let unread: Vec<_> = unread.into_iter().map(|tensor| read(tensor)[299]).collect();
    assert_eq!(unread, [3., 6., 12., 24., 48.]);
}

#[test]
fn a_model_larger_than_one_block_is_stepped_whole() {
    let model =
        [9 << 20, 5, 3 << 20].map(|len| Param::from_tensor(Tensor::ones([1, len], &device())));
    let mut optimizer = fused(&sgd(), &model);
    let model = (0..2).fold(model, |model, _| {
        let grads = grads(model.iter().map(|param| (param, param.val().inner())));
        optimizer.step(0.5, model, grads).unwrap()
    });
    assert!(values(&model).iter().all(|&value| value == 0.25));
}

/// Where Burn keeps a parameter's first element.
fn address(param: &Matrix) -> (burn::tensor::wgpu::wgpu::Buffer, u64) {
    use burn_cubecl::cubecl::wgpu::{AutoCompiler, WgpuServer};
    let lazy = param.val().inner().try_into_primitive::<burn_wgpu::Wgpu>().unwrap();
    let tensor = lazy.client.clone().resolve_tensor_float::<burn_cubecl::CubeBackend>(lazy);
    let pin = tensor.client.get_resource::<WgpuServer<AutoCompiler>>(tensor.handle).unwrap();
    (pin.resource().buffer.clone(), pin.resource().offset)
}

#[test]
fn a_step_is_in_place_only_when_nothing_else_holds_the_parameters() {
    let mut model = vec![matrix([[0.; 4]; 2]), matrix([[0.; 4]; 2])];
    let mut optimizer = fused(&sgd(), &model);
    let mut step = |model: Vec<Matrix>| {
        let grads = grads(model.iter().map(|param| (param, tensor([[-1.; 4]; 2]))));
        optimizer.step(1.0, model, grads).unwrap()
    };
    model = step(model);
    let home = address(&model[0]);
    model = step(model);
    assert_eq!(address(&model[0]), home);

    let clone = model.clone();
    model = step(model);
    assert_eq!(values(&clone), [2.; 16]);

    // Another tensor over the same bytes, which is no clone of the parameter.
    let transposed = model[1].val().inner().transpose();
    model = step(model);
    assert_eq!(read(transposed), [3.; 8]);

    // Burn may put off the read until the bytes are looked at.
    let (data, record) = (model[0].val().into_data(), model.clone().into_record());
    model = step(model);
    assert_eq!(data.try_into_vec::<f32>().unwrap(), [4.; 8]);
    assert_eq!(values(&model.clone().load_record(record)), [4.; 16]);
    assert_eq!(values(&model), [5.; 16]);
}

#[test]
fn parameters_that_were_replaced_between_steps_are_the_ones_stepped() {
    let mut model = [matrix([[1., 2.], [3., 4.]]), matrix([[5., 6.], [7., 8.]])];
    let mut optimizer = fused(&sgd(), &model);
    model = optimizer.step(1.0, model, grads([])).unwrap();
    model.swap(0, 1);
    model = optimizer.step(1.0, model, grads([])).unwrap();
    let [first, second] = model;
    model = [first.map(|tensor| tensor.inner().transpose().autodiff().require_grad()), second];
    let ones = grads([(&model[0], tensor([[1.; 2]; 2]))]);
    assert_eq!(
        values(&optimizer.step(1.0, model, ones).unwrap()),
        [4., 6., 5., 7., 1., 2., 3., 4.]
    );
}
