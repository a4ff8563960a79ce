//! Averages, evaluation weights and 16-bit copies.

use crate::support::*;
use wgpu_optim::harness::{Layout, Sample, gradient};
use wgpu_optim::rules::{AdamW, ScheduleFreeAdamW};
use wgpu_optim::{Contents, Dtype, Error, Preset, Recipe, Rounding, Storage, Weights, reference};

fn show(model: &mut Model, weights: Weights) -> Vec<f32> {
    let mut encoder = gpu().encoder();
    model.optimizer.use_weights(&mut encoder, weights).unwrap();
    gpu().submit(encoder).unwrap();
    model.values(0)
}

fn rounded(values: &[f32], dtype: Dtype) -> Vec<f32> {
    dtype.decode_all(&dtype.encode_all(values))
}

fn averaging() -> Recipe {
    Recipe::new(AdamW { lr: 0.01, ..AdamW::default() }).ema(0.8)
}

#[test]
fn the_average_swaps_in_and_out_without_loss() {
    let master = Storage { rounding: Rounding::Master, ..Storage::default() };
    for (dtype, storage) in [
        (Dtype::F32, Preset::F32.into()),
        (Dtype::Bf16, Preset::Compact24.into()),
        (Dtype::F16, master),
    ] {
        let [mut plain, mut swapped] =
            [(); 2].map(|()| Model::typed(&averaging().storage(storage), &[&[1001]], dtype));
        let start = swapped.values(0);
        assert_eq!(
            [show(&mut swapped, Weights::Average), show(&mut swapped, Weights::Training)],
            [start.clone(), start]
        );
        swapped.random_steps(0..3);
        let (training, average) = (
            swapped.values(0),
            rounded(&read(gpu(), swapped.optimizer.average("t0").unwrap()), dtype),
        );
        assert_ne!(training, average);
        let shown = [
            Weights::Average,
            Weights::Average,
            Weights::Evaluation,
            Weights::Average,
            Weights::Training,
        ]
        .map(|weights| show(&mut swapped, weights));
        assert!(shown.iter().eq([&average, &average, &training, &average, &training]));
        swapped.random_steps(3..6);
        plain.random_steps(0..6);
        assert!(plain.snapshot() == swapped.snapshot(), "{dtype:?}");
    }
}

#[test]
fn other_weights_are_never_stepped_or_saved() {
    let mut model = Model::new(&averaging(), &[&[5]]);
    model.random_steps(0..2);
    let mut state = Vec::new();
    pollster::block_on(model.optimizer.save_to(&mut state, Contents::State)).unwrap();
    let average = show(&mut model, Weights::Average);
    assert!(matches!(model.load(&state), Err(Error::NotTraining)));
    assert!(matches!(model.try_step(), Err(Error::NotTraining)));
    // The host believes that this switch happened, and the GPU knows better.
    model.optimizer.use_weights(&mut gpu().encoder(), Weights::Training).unwrap();
    assert!(matches!(
        pollster::block_on(model.optimizer.save_to(Vec::new(), Contents::State)),
        Err(Error::NotTraining)
    ));
    assert!(matches!(
        (0..20).try_for_each(|_| model.try_step().and_then(|()| gpu().finished()?.wait())),
        Err(Error::NotTraining)
    ));
    assert_eq!(model.values(0), average);
    show(&mut model, Weights::Training);
    model.random_steps(2..3);
    assert_eq!(model.state(0).step, 3);
}

#[test]
fn schedule_free_evaluation_weights_agree_with_the_reference() {
    for (dtype, tolerance) in [(Dtype::F32, 2e-6), (Dtype::Bf16, 1e-2)] {
        let storage = Storage { rounding: Rounding::Master, ..Storage::default() };
        let recipe =
            Recipe::new(ScheduleFreeAdamW { lr: 0.05, ..Default::default() }).storage(storage);
        let mut model = Model::typed(&recipe, &[&[301]], dtype);
        let start = model.values(0);
        let mut twin =
            reference::Optimizer::new(&recipe, [reference::Tensor::new("t0", &[301], &start)])
                .unwrap();
        model.random_steps(0..8);
        (0..8)
            .for_each(|step| _ = twin.step(&[Some(&gradient(301, dtype, 0, step, 1.0))]).unwrap());
        for (weights, expected) in [
            (Weights::Evaluation, twin.evaluation_weights(0).unwrap()),
            (Weights::Training, twin.tensors()[0].values.clone()),
        ] {
            let mut sample = Sample::default();
            sample.add(&show(&mut model, weights), &expected, Some(&start));
            assert!(sample.worst() < tolerance, "{dtype:?}, {weights:?}: {sample:?}");
        }
    }
}

#[test]
fn a_copy_follows_the_parameters_everywhere() {
    for dtype in [Dtype::Bf16, Dtype::F16] {
        let copy = gpu().zeros(1001, dtype).unwrap();
        let tensor = Layout::Arena
            .allocate(gpu(), &shapes(&[&[1001]]), Dtype::F32)
            .unwrap()
            .remove(0)
            .with_copy(copy.clone());
        let mut model = Model::on(gpu(), &averaging(), vec![tensor]);
        let assert_follows =
            |values: Vec<f32>| assert_eq!(read(gpu(), &copy), rounded(&values, dtype));
        assert_follows(show(&mut model, Weights::Training));
        assert_follows(model.step_with(&[1.0; 1001]));
        let checkpoint = model.checkpoint();
        assert_follows(model.step_with(&[1.0; 1001]));
        assert_follows(show(&mut model, Weights::Average));
        model.load(&checkpoint).unwrap();
        assert_follows(model.values(0));
        assert_follows(model.step_with(&[1.0; 1001]));
    }
}

#[test]
fn a_new_copy_of_a_frozen_tensor_is_filled() {
    let copy = || gpu().zeros(9, Dtype::Bf16).unwrap();
    let tensor = Layout::Arena.allocate(gpu(), &shapes(&[&[9]]), Dtype::F32).unwrap().remove(0);
    let (mut model, second) =
        (Model::on(gpu(), &averaging(), vec![tensor.clone().with_copy(copy())]), copy());
    model.random_steps(0..1);
    model
        .optimizer
        .set_frozen("t0", true)
        .and(model.optimizer.rebind([tensor.with_copy(second.clone())]))
        .unwrap();
    assert_eq!(read(gpu(), &second), rounded(&model.values(0), Dtype::Bf16));
}

#[test]
fn values_that_went_to_a_destination_are_not_used_again() {
    let tensor = Layout::Arena.allocate(gpu(), &shapes(&[&[9]]), Dtype::F32).unwrap().remove(0);
    let moving = tensor.with_destination(gpu().zeros(9, Dtype::F32).unwrap());
    let mut model = Model::on(gpu(), &averaging(), vec![moving.clone()]);
    let named = &["\"t0\"", "rebind"];
    let checkpoint = model.checkpoint();
    model.random_steps(0..1);
    assert_error(model.try_step(), named);
    assert_error(model.load(&checkpoint), named);
    assert_error(model.optimizer.use_weights(&mut gpu().encoder(), Weights::Average), named);
    assert_error(
        pollster::block_on(model.optimizer.save_to(Vec::new(), Contents::StateAndParameters)),
        named,
    );
    model.optimizer.rebind([moving]).unwrap();
    show(&mut model, Weights::Average);
    assert_error(model.optimizer.use_weights(&mut gpu().encoder(), Weights::Training), named);
}

#[test]
fn a_new_copy_leaves_other_tensors_destinations_alone() {
    let [moving, copied]: [_; 2] = Layout::Arena
        .allocate(gpu(), &shapes(&[&[9], &[9]]), Dtype::F32)
        .unwrap()
        .try_into()
        .unwrap();
    let destination = gpu().zeros(9, Dtype::F32).unwrap();
    let with_copy = || copied.clone().with_copy(gpu().zeros(9, Dtype::Bf16).unwrap());
    let tensors = vec![moving.with_destination(destination.clone()), with_copy()];
    let mut model = Model::on(gpu(), &averaging(), tensors);
    model.random_steps(0..1);
    let stepped = read(gpu(), &destination);
    assert_ne!(stepped, model.values(0));
    model.optimizer.rebind([with_copy()]).unwrap();
    assert_eq!(read(gpu(), &destination), stepped);
}

#[test]
fn a_dropped_switch_back_loses_no_training_weights() {
    for (dtype, remaps) in [(Dtype::F32, false), (Dtype::Bf16, false), (Dtype::Bf16, true)] {
        let mut model = Model::typed(&averaging(), &[&[2, 4]], dtype);
        model.random_steps(0..3);
        let (before, mut state) = (model.snapshot(), Vec::new());
        pollster::block_on(model.optimizer.save_to(&mut state, Contents::State)).unwrap();
        show(&mut model, Weights::Average);
        model.optimizer.use_weights(&mut gpu().encoder(), Weights::Training).unwrap();
        if remaps {
            model.optimizer.remap_rows(model.tensors[0].clone(), &words(gpu(), &[0, 1])).unwrap();
        } else {
            model.load(&state).unwrap();
        }
        show(&mut model, Weights::Training);
        assert!(model.snapshot() == before, "{dtype:?}, {remaps}");
    }
}
