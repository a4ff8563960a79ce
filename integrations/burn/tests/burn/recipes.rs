//! What a recipe adds to Burn.

use crate::{assert_close, fused, grads, matrix, noise, sgd, tensor, values};
use burn::lr_scheduler::linear::LinearLrSchedulerConfig;
use burn::lr_scheduler::module_lr_scheduler::ModuleLrSchedulerConfig;
use burn::module::ParamGroup;
use wgpu_optim::reference;
use wgpu_optim_burn::rules::{self, ScheduleFreeAdamW, Sgd, Sophia};
use wgpu_optim_burn::{Error, Recipe, Weights};

#[test]
fn every_rule_matches_the_reference() {
    const SHAPE: [usize; 2] = [4, 8];
    let floats = |seed| noise(SHAPE, seed).try_into_vec::<f32>().unwrap();
    for (name, rule) in rules::all() {
        let recipe = Recipe::new(rule.with_lr(0.05).unwrap()).skip_non_finite(false);
        let mut model = vec![matrix(noise(SHAPE, 0))];
        let mut optimizer = fused(&recipe, &model);
        let twin = reference::Tensor::new("0", &SHAPE, &floats(0));
        let mut twin = reference::Optimizer::new(&recipe, [twin]).unwrap();
        for seed in 1..4 {
            let grads = grads([(&model[0], tensor(noise(SHAPE, seed)))]);
            model = optimizer.step(0.05, model, grads).unwrap();
            twin.step(&[Some(&floats(seed))]).unwrap();
        }
        let expected: Vec<_> = twin.tensors()[0].values.iter().map(|&value| value as f32).collect();
        println!("{name}");
        assert_ne!(expected, floats(0));
        assert_close(&values(&model), &expected, 1e-5);
    }
}

#[test]
fn clipping_uses_the_norm_of_all_gradients() {
    let model = [matrix([[0.]]), matrix([[0.]])];
    let mut optimizer = fused(&sgd().clip_norm(1.0), &model);
    let grads = grads(model.iter().zip([tensor([[3.]]), tensor([[4.]])]));
    assert_close(&values(&optimizer.step(1.0, model, grads).unwrap()), &[-0.6, -0.8], 1e-6);
    assert_close(&[optimizer.grad_norms().unwrap().wait().unwrap()["1"] as f32], &[4.0], 1e-6);
}

#[test]
fn a_bad_gradient_skips_the_whole_step() {
    let model = [matrix([[1., 2.]]), matrix([[3., 4.]])];
    let mut optimizer = fused(&sgd(), &model);
    let grads = grads(model.iter().zip([tensor([[1., 1.]]), tensor([[1., f32::NAN]])]));
    assert_eq!(values(&optimizer.step(1.0, model, grads).unwrap()), [1., 2., 3., 4.]);
    let statistics = optimizer.statistics().unwrap().wait().unwrap();
    assert_eq!((statistics.skipped_steps, statistics.bad_tensor.as_deref()), (1, Some("1")));
}

#[test]
fn the_average_starts_from_the_model_and_survives_being_read_and_saved() {
    let mut model = matrix([[8.]]);
    let mut optimizer = fused(&sgd().ema(0.5), &model);
    let file = tempfile::NamedTempFile::new().unwrap();
    for (step, [weight, average]) in (0..).zip([[8., 8.], [4., 6.], [0., 3.], [-4., -0.5]]) {
        optimizer.save(file.path()).unwrap();
        optimizer = fused(&sgd().ema(0.5), &model);
        assert_eq!(optimizer.load(file.path()).unwrap(), step);
        assert_eq!(values(&optimizer.weights(&model, Weights::Average).unwrap()), [average]);
        assert_eq!(values(&model), [weight]);
        let grads = grads([(&model, tensor([[4.]]))]);
        model = optimizer.step(1.0, model, grads).unwrap();
    }
}

#[test]
fn evaluating_a_schedule_free_rule_does_not_disturb_training() {
    let [plain, evaluated] = [false, true].map(|evaluates| {
        let mut model = matrix(noise([4, 8], 0));
        let mut optimizer = fused(&Recipe::new(ScheduleFreeAdamW::default()), &model);
        for seed in 1..5 {
            let grads = grads([(&model, tensor(noise([4, 8], seed)))]);
            model = optimizer.step(0.1, model, grads).unwrap();
            if evaluates && seed > 1 {
                assert_ne!(
                    values(&optimizer.weights(&model, Weights::Evaluation).unwrap()),
                    values(&model)
                );
            }
        }
        values(&model)
    });
    assert_eq!(plain, evaluated);
}

#[test]
fn sophia_reads_the_curvature_that_it_is_given() {
    let model = vec![matrix([[0., 0.]])];
    let mut optimizer = fused(&Recipe::new(Sophia::default()), &model);
    optimizer.set_input("0", tensor([[0., 1e9]])).unwrap();
    let grads = grads([(&model[0], tensor([[1., 1.]]))]);
    assert_close(&values(&optimizer.step(1.0, model, grads).unwrap()), &[-1., 0.], 1e-6);
    let wrong = optimizer.set_input("0", tensor([[1.]]));
    assert!(matches!(wrong, Err(Error::Parameter { .. })), "{wrong:?}");
}

#[test]
fn groups_keep_their_ratio_to_the_rate_of_each_scheduler_group() {
    let model = [(); 3].map(|()| matrix([[0.]]));
    let ones = || grads(model.iter().map(|param| (param, tensor([[1.]]))));
    let constant = |lr| LinearLrSchedulerConfig::new(lr, lr, 10);
    let scheduler = ModuleLrSchedulerConfig::new(constant(0.25).into());
    let lr = scheduler.with_group(ParamGroup::from_path("2"), constant(1.0)).init().unwrap().step();
    let rate = |lr| Sgd { lr, ..Sgd::default() };
    let recipe = Recipe::new(rate(0.1)).group_of("fast", ["1"], rate(0.2));

    let refused = fused(&recipe, &model).step(lr.clone(), model.clone(), ones());
    assert!(matches!(refused, Err(Error::Rate(_))), "{refused:?}");
    let mut optimizer = fused(&recipe.group_of("scheduled", ["2"], rate(0.1)), &model);
    assert_eq!(values(&optimizer.step(lr, model.clone(), ones()).unwrap()), [-0.25, -0.5, -1.]);
}
