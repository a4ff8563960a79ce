//! Mistakes get a message that names the remedy.

use crate::{WGPU, device, fused, grads, matrix, sgd, tensor, values};
use burn::module::Param;
use burn::optim::grad_clipping::GradientClippingConfig;
use burn::optim::{AdamWConfig, ModuleOptimizer};
use burn::prelude::*;
use burn::tensor::wgpu::{WgpuBackend, WgpuSetup};
use wgpu_optim_burn::{Error, FusedOptimizer, optimize};

macro_rules! assert_fails {
    ($result:expr, $error:pat) => {
        let result = $result;
        assert!(matches!(result, Err($error)), "{result:?}");
    };
}

#[test]
fn another_backend_is_refused() {
    let model = Param::<Tensor<2>>::from_data([[1.]], &Device::flex().autodiff());
    assert_fails!(FusedOptimizer::new(&WGPU.1, &sgd(), &model), Error::NotWgpu { .. });

    let (on_wgpu, grad) = (matrix([[1.]]), model.val().inner());
    let stepped = fused(&sgd(), &on_wgpu).step(1.0, on_wgpu.clone(), grads([(&on_wgpu, grad)]));
    assert_fails!(stepped, Error::NotWgpu { .. });
}

#[test]
fn another_wgpu_device_is_refused() {
    let model = matrix([[1.]]);
    let (device, queue) =
        pollster::block_on(WGPU.1.adapter.request_device(&Default::default())).unwrap();
    let sibling = WgpuSetup { device, queue, ..WGPU.1.clone() };
    assert_fails!(FusedOptimizer::new(&sibling, &sgd(), &model), Error::OtherDevice { .. });

    let api = match WGPU.1.backend.to_str() {
        "metal" => WgpuBackend::Metal,
        "dx12" => WgpuBackend::Dx12,
        "gl" => WgpuBackend::Gl,
        _ => WgpuBackend::Vulkan,
    };
    let (other, of_another_instance) =
        Device::wgpu_options().graphics_api(api).init_with_setup().unwrap();
    assert_fails!(
        FusedOptimizer::new(&of_another_instance, &sgd(), &model),
        Error::OtherDevice { .. }
    );
    let moved = model.clone().fork(&other.autodiff());
    assert_fails!(fused(&sgd(), &model).step(1.0, moved, grads([])), Error::OtherDevice { .. });
}

#[test]
fn a_model_with_nothing_to_train_is_refused() {
    let model = Param::<Tensor<2>>::from_data([[1.]], &device().inner());
    assert_fails!(FusedOptimizer::new(&WGPU.1, &sgd(), &model), Error::NothingToTrain);
}

#[test]
fn a_refused_step_leaves_the_optimizer_usable() {
    let model = vec![matrix([[1.]]), matrix([[2.]]).no_grad()];
    let mut optimizer = fused(&sgd(), &model);
    let one = |index: usize| grads([(&model[index], tensor([[1.]]))]);
    let too_wide = grads([(&model[0], tensor([[1., 1.]]))]);
    assert_fails!(optimizer.step(1.0, model.clone(), one(1)), Error::NotTrained { .. });
    assert_fails!(optimizer.step(1.0, model.clone(), too_wide), Error::Parameter { .. });
    assert_fails!(
        optimizer.step(1.0, vec![matrix([[1., 1.]])], grads([])),
        Error::Parameter { .. }
    );
    assert_fails!(optimizer.step(1.0, model[0].clone(), grads([])), Error::Parameter { .. });
    assert_fails!(optimizer.step(f64::NAN, model.clone(), one(0)), Error::Core(_));
    assert_fails!(optimizer.load_from(std::io::Cursor::new(b"damaged")), Error::Core(_));
    assert_eq!(values(&optimizer.step(1.0, model.clone(), one(0)).unwrap()), [0., 2.]);
}

#[test]
#[should_panic(expected = "TrainStep::optimize")]
fn burns_own_step_says_what_to_call() {
    let model = matrix([[1.]]);
    let mut optimizer = ModuleOptimizer::from(fused(&sgd(), &model));
    optimizer.step(1.0, model.clone(), grads([(&model, tensor([[1.]]))]));
}

#[test]
#[should_panic(expected = "Recipe::clip_norm")]
fn burns_clipping_is_not_ignored() {
    let model = matrix([[1.]]);
    let clipping = GradientClippingConfig::Value(1.0).init();
    let mut optimizer = ModuleOptimizer::from(fused(&sgd(), &model)).with_grad_clipping(clipping);
    optimize(model, &mut optimizer, 1.0.into(), grads([]));
}

#[test]
#[should_panic(expected = "another optimizer")]
fn the_record_of_burns_optimizer_is_not_ignored() {
    let (model, mut burns) = (matrix([[1.]]), AdamWConfig::new().init());
    burns.step(1.0, model.clone(), grads([(&model, tensor([[1.]]))]));
    ModuleOptimizer::from(fused(&sgd(), &model)).load_record(burns.to_record());
}
