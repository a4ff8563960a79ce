//! Skipping, loss scaling, clipping, zeroing, accumulation and statistics.

use crate::support::*;
use wgpu_optim::harness::recipe_for;
use wgpu_optim::rules::{self, Adam, AdamW, Sgd};
use wgpu_optim::{Dtype, Error, LossScale, Preset, Recipe};

fn descent() -> Recipe {
    Recipe::new(Sgd { lr: 1.0, ..Sgd::default() })
}

#[test]
fn a_bad_gradient_skips_the_whole_step_and_is_named() {
    for (preset, dtype) in
        [(Preset::F32, Dtype::F32), (Preset::Compact, Dtype::Bf16), (Preset::Compact, Dtype::F16)]
    {
        let recipe = Recipe::new(AdamW::default()).ema(0.5).zero_grad(true).storage(preset);
        let mut model = Model::typed(&recipe, &[&[9], &[70_001], &[9]], dtype);
        model.random_steps(0..2);
        let before = model.snapshot();
        for (at, bad) in [(0, f32::NAN), (70_000, f32::INFINITY), (33_333, f32::NEG_INFINITY)] {
            let mut grad = vec![1.0; 70_001];
            grad[at] = bad;
            model.set_random_grads(2);
            model.set_grad(1, &grad);
            model.set_grad(2, &[bad; 9]);
            model.repeat(1);
            assert!(model.snapshot() == before);
            assert!(model.tensors.iter().all(|tensor| {
                read(gpu(), tensor.grad().unwrap()).iter().all(|&value| value == 0.0)
            }));
        }
        let found = model.statistics();
        assert_eq!(
            (
                found.applied_steps,
                found.skipped_steps,
                found.skips_in_a_row,
                found.bad_tensor.as_deref()
            ),
            (2, 3, 3, Some("t1"))
        );
        assert!(found.grad_norm.unwrap().is_nan());
        model.random_steps(2..3);
        assert!(model.snapshot() != before && model.statistics().skips_in_a_row == 0);
    }
}

#[test]
fn without_the_check_a_nan_reaches_the_parameters() {
    for recipe in [descent(), descent().clip_value(1.0)] {
        let mut model = Model::of(&recipe.skip_non_finite(false), &[0.0, 0.0], Dtype::F32);
        let values = model.step_with(&[f32::NAN, 0.5]);
        assert!(values[0].is_nan() && values[1] == -0.5);
        assert_eq!((model.statistics().grad_norm, model.statistics().skipped_steps), (None, 0));
    }
}

#[test]
fn a_run_of_skips_ends_in_an_error_and_can_be_recovered_from() {
    let mut model = Model::new(&descent().max_skips_in_a_row(5), &[&[3], &[3]]);
    let run = |model: &mut Model, grad, steps| {
        model.set_grad(1, &[grad; 3]);
        (0..steps).try_for_each(|_| model.try_step().and_then(|()| gpu().finished()?.wait()))
    };
    for _ in 0..5 {
        run(&mut model, f32::NAN, 4).and(run(&mut model, 1.0, 1)).unwrap();
    }
    assert!(matches!(
        assert_error(run(&mut model, f32::NAN, 11), &["\"t1\""]),
        Error::TooManySkips { count: 5..=10, .. }
    ));
    run(&mut model, 1.0, 30).unwrap();
    assert_eq!(model.statistics().applied_steps, 35);

    // A run that ends before the host looks is reported all the same.
    model.set_grad(1, &[f32::NAN; 3]);
    model.repeat(6);
    assert_error(run(&mut model, 1.0, 12), &["in a row", "\"t1\""]);
}

#[test]
fn huge_finite_gradients_leave_everything_finite() {
    let grad: Vec<_> = (0..600).map(|index| [3e38, -3e38, 2e19, 1.0, 0.0][index % 5]).collect();
    let compact =
        [("adamw", Preset::Compact), ("momentum", Preset::Compact), ("adamw", Preset::Bf16)];
    for (name, preset) in
        rules::all().into_iter().map(|(name, _)| (name, Preset::F32)).chain(compact)
    {
        let mut model = Model::typed(
            &recipe_for(rules::by_name(name).unwrap()).storage(preset),
            &[&[2, 300]],
            preset.dtype(),
        );
        model.set_grad(0, &grad);
        model.repeat(if name == "adagrad" { 500 } else { 8 });
        assert!(
            model.snapshot().concat().into_iter().all(|bits| f32::from_bits(bits).is_finite()),
            "{name} in {preset:?}"
        );
        assert_eq!(model.statistics().skipped_steps, 0);
    }
}

#[test]
fn the_norm_is_right_at_every_scale() {
    let mut model = Model::of(&descent().clip_norm(1.0), &[0.0; 40_000], Dtype::F32);
    // Sizes on both sides of the two boundaries between the scales of a sum, and at the range's ends.
    for size in [1e-36, 1e-25, 7e-13, 1e-3, 1.0, 8e11, 1e20, 2e38] {
        let grad: Vec<f32> =
            (0..40_000).map(|index| if index % 8 < 4 { size } else { -1.5 * size }).collect();
        let norm = grad.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
        let factor = (1.0 / (norm + 1e-6)).min(1.0);
        gpu().write(model.tensors[0].values(), &[0.0; 40_000]).unwrap();
        assert_near(f64::from(model.step_with(&grad)[0]) / (f64::from(size) * factor), -1.0, 2e-6);
        assert_near(model.statistics().grad_norm.unwrap() / norm, 1.0, 1e-6);
        assert_near(model.statistics().clip_factor, factor, 2e-6 * factor + 1e-37);
    }
}

#[test]
fn norms_are_reported_by_tensor_and_leave_out_frozen_ones() {
    let mut model = Model::new(
        &descent().loss_scale(LossScale::fixed(4.0)).zero_grad(true),
        &[&[2], &[1], &[0], &[1]],
    );
    assert!(model.optimizer.grad_norms().unwrap().wait().unwrap().is_empty());
    model.random_steps(0..1);
    model.optimizer.set_frozen("t3", true).unwrap();
    model.set_grad(1, &[48.0]);
    model.set_grad(3, &[f32::NAN]);
    model.step_with(&[12.0, -16.0]);
    let mut pending = model.optimizer.grad_norms().unwrap();
    let norms = std::iter::repeat_with(|| pending.try_take().unwrap()).flatten().next().unwrap();
    assert_eq!(norms.into_values().collect::<Vec<_>>(), [5.0, 12.0, 0.0, 0.0]);
    assert_eq!(
        (model.statistics().grad_norm, read(gpu(), model.tensors[3].grad().unwrap())),
        (Some(13.0), vec![0.0])
    );
}

#[test]
fn a_dynamic_scale_backs_off_and_grows_as_grad_scaler_does() {
    let scale = LossScale { init_scale: 8.0, growth_interval: 2, ..LossScale::default() };
    let mut model = Model::of(&descent().loss_scale(scale), &[0.0], Dtype::F32);
    let scales = [1.0, f32::INFINITY, 1.0, 1.0, 1.0, f32::NAN, f32::NAN, 1.0, 1.0].map(|grad| {
        let scale = read(gpu(), &model.optimizer.loss_scale())[0];
        model.step_with(&[grad * scale]);
        model.statistics().loss_scale
    });
    assert_eq!(
        (scales, model.values(0)),
        ([8.0, 4.0, 4.0, 8.0, 8.0, 4.0, 2.0, 2.0, 4.0], vec![-6.0])
    );
}

#[test]
fn a_gradient_that_overflows_when_unscaled_is_skipped() {
    let mut model = Model::of(&descent().loss_scale(LossScale::fixed(0.25)), &[0.0], Dtype::F32);
    assert_eq!([model.step_with(&[1e38]), model.step_with(&[1.0])], [[0.0], [-4.0]]);
}

#[test]
fn micro_batches_are_averaged_before_clipping() {
    let recipe =
        descent().loss_scale(LossScale::fixed(2.0)).clip_value(4.0).clip_norm(2.5).zero_grad(true);
    let mut model = Model::of(&recipe, &[0.0, 0.0], Dtype::F32);
    model.set_grad(0, &[3.0 * 2.0 * 3.0, 3.0 * 2.0 * 100.0]);
    let mut encoder = gpu().encoder();
    model.optimizer.step_accumulated(&mut encoder, 3).unwrap();
    gpu().submit(encoder).unwrap();
    assert_near(model.values(0)[0], -1.5, 1e-6);
    assert_near(model.values(0)[1], -2.0, 1e-6);
    assert_eq!(read(gpu(), model.tensors[0].grad().unwrap()), [0.0, 0.0]);
}

#[test]
fn bias_corrections_are_right_at_the_first_step_and_past_2_to_the_24() {
    // With this beta2 the correction is still far from 1 after 2^24 steps.
    for (before, beta2) in [(0i64, 0.999), (0, 1.0 - 1e-8), (1 << 24, 1.0 - 1e-8), (1 << 24, 0.999)]
    {
        let mut model = Model::of(
            &Recipe::new(Adam { lr: 1.0, betas: (0.9, beta2), eps: 0.0, ..Adam::default() }),
            &[0.0],
            Dtype::F32,
        );
        model
            .load(&Editable::changed(&model.checkpoint(), |file| {
                file.tensors.get_mut("step/t0").unwrap().2 = before.to_le_bytes().into()
            }))
            .unwrap();
        let step = before as f64 + 1.0;
        let expected =
            0.1 / (1.0 - 0.9f64.powf(step)) / ((1.0 - beta2) / (1.0 - beta2.powf(step))).sqrt();
        assert_near(f64::from(model.step_with(&[1.0])[0]) / expected, -1.0, 1e-6);
        assert_eq!(i64::from(model.state(0).step), before + 1);
    }
}
