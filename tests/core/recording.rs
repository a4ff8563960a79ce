//! `step` only records, and what changes between steps affects only later ones.

use crate::support::*;
use wgpu_optim::harness::{Layout, Sample, gradient, starting_values};
use wgpu_optim::rules::{Adam, AdamW, ScheduleFreeAdamW, Sgd};
use wgpu_optim::{DEFAULT_GROUP, Dtype, Recipe, Schedule, Tensor, reference};

const SHAPES: &[&[usize]] = &[&[33, 9], &[7]];

fn recipe() -> Recipe {
    Recipe::new(AdamW::default())
        .group("vectors", |_, shape| shape.len() == 1, ScheduleFreeAdamW::default())
        .clip_norm(1.0)
        .ema(0.9)
}

#[test]
fn a_hundred_steps_in_one_encoder_equal_a_hundred_submits() {
    let run = |steps_in_a_submit: u32| {
        let mut model =
            Model::new(&recipe().schedule(Schedule::cosine(100, 0.1)).clip_value(1.0), SHAPES);
        model.set_random_grads(0);
        let mut encoder = gpu().encoder();
        for step in 1..=100 {
            model.optimizer.set_lr(DEFAULT_GROUP, 1e-3 * f64::from(step)).unwrap();
            model
                .optimizer
                .edit_rule("vectors", |rule: &mut ScheduleFreeAdamW| {
                    rule.eps = 1e-4 * f64::from(step)
                })
                .unwrap();
            model
                .optimizer
                .edit_stages(|stages| stages.clip_value = Some(0.01 * f64::from(step)))
                .unwrap();
            model.optimizer.set_frozen("t1", step % 7 == 0).unwrap();
            model.optimizer.step(&mut encoder).unwrap();
            if step % steps_in_a_submit == 0 {
                gpu().submit(std::mem::replace(&mut encoder, gpu().encoder())).unwrap();
            }
        }
        assert_eq!([0, 1].map(|index| model.state(index).step), [100, 86]);
        model.snapshot()
    };
    assert!(run(1) == run(100));
}

#[test]
fn a_dropped_encoder_leaves_no_trace() {
    let [mut plain, mut interrupted] = [(); 2].map(|()| Model::new(&recipe(), SHAPES));
    plain.random_steps(0..20);
    for step in 0..20 {
        interrupted.optimizer.step(&mut gpu().encoder()).unwrap();
        interrupted.random_steps(step..step + 1);
    }
    assert!(plain.snapshot() == interrupted.snapshot());
    assert_eq!(interrupted.statistics().applied_steps, 20);
}

#[test]
fn changed_options_and_absent_gradients_agree_with_the_reference() {
    let sgd = Sgd { lr: 0.1, momentum: 0.9, dampening: 0.2, ..Sgd::default() };
    let recipe = Recipe::new(Adam { lr: 0.01, ..Adam::default() })
        .group_of("sgd", ["t1"], sgd)
        .clip_norm(2.0)
        .ema(0.7);
    let mut model = Model::new(&recipe, SHAPES);
    let starts = [0, 1].map(|index| model.values(index));
    let mut twin = reference::Optimizer::new(
        &recipe,
        [0, 1].map(|index| {
            reference::Tensor::new(model.tensors[index].name(), SHAPES[index], &starts[index])
        }),
    )
    .unwrap();
    for step in 0..12 {
        let adam = Adam {
            lr: 0.01,
            betas: (0.5 + 0.03 * f64::from(step), 0.9),
            weight_decay: 1e-4 * f64::from(step),
            ..Adam::default()
        };
        let sgd = Sgd { momentum: [0.9, 0.0, 0.5][step as usize % 3], ..sgd };
        model
            .optimizer
            .set_rule(DEFAULT_GROUP, adam)
            .and(model.optimizer.set_rule("sgd", sgd))
            .unwrap();
        twin.set_rule(DEFAULT_GROUP, adam).and(twin.set_rule("sgd", sgd)).unwrap();
        let (frozen, absent) = (step % 4 == 0, step % 5 == 4);
        model.optimizer.set_frozen("t0", frozen).unwrap();
        let second = model.tensors[1].clone();
        model.optimizer.rebind([if absent { second.with_grad(None) } else { second }]).unwrap();
        model.random_steps(step..step + 1);
        let grads = [0, 1]
            .map(|index| gradient(starts[index].len() as u64, Dtype::F32, index as u64, step, 1.0));
        twin.step(&[(!frozen).then_some(&grads[0]), (!absent).then_some(&grads[1])]).unwrap();
    }
    let mut errors = wgpu_optim::harness::Errors::default();
    for (expected, start) in twin.tensors().iter().zip(&starts) {
        pollster::block_on(errors.add(&model.optimizer, expected, start)).unwrap();
    }
    assert!(errors.by(Sample::worst).iter().all(|&error| error < 2e-5), "{errors:?}");
    assert_eq!([0, 1].map(|index| model.state(index).step), [9, 10]);
}

#[test]
fn destinations_that_change_at_every_step_equal_updates_in_place() {
    let mut in_place = Model::new(&recipe(), SHAPES);
    let layouts = [Layout::Arena, Layout::Unaligned, Layout::Separate];
    let homes = layouts.map(|layout| layout.allocate(gpu(), &shapes(SHAPES), Dtype::F32).unwrap());
    let mut moving = Model::on(gpu(), &recipe(), homes[0].clone());
    for step in 0..6 {
        let (from, to) = (&homes[step as usize % 3], &homes[(step as usize + 1) % 3]);
        moving.tensors = from
            .iter()
            .zip(to)
            .map(|(from, to)| from.clone().with_destination(to.values().clone()))
            .collect();
        moving.optimizer.rebind(moving.tensors.clone()).unwrap();
        let before = [moving.values(0), moving.values(1)];
        for model in [&mut in_place, &mut moving] {
            model.optimizer.set_frozen("t1", step == 2).unwrap();
            model.set_random_grads(step);
            if step == 4 {
                model.set_grad(1, &[f32::NAN; 7]);
            }
            model.repeat(1);
        }
        assert_eq!([moving.values(0), moving.values(1)], before);
        moving.tensors = to.clone();
        assert!(in_place.snapshot() == moving.snapshot(), "step {step}");
    }
}

#[test]
fn the_order_of_the_tensors_changes_no_bit() {
    let many: Vec<&[usize]> = vec![&[900], &[5], &[70, 300], &[1]];
    let recipe = Recipe::new(AdamW::default()).clip_norm(0.5).storage(wgpu_optim::Preset::State8);
    let [mut forward, mut backward] = [(); 2].map(|()| Model::new(&recipe, &many));
    backward.optimizer =
        wgpu_optim::Optimizer::new(gpu(), &recipe, backward.tensors.iter().rev().cloned()).unwrap();
    forward.random_steps(0..4);
    backward.random_steps(0..4);
    assert!(
        forward.snapshot() == backward.snapshot() && forward.statistics() == backward.statistics()
    );
}

#[test]
fn a_name_is_only_text() {
    let name = "a/b \"*/ }\n fn main() {} é";
    let view = || gpu().zeros(3, Dtype::F32).unwrap();
    let build = || {
        Model::on(
            gpu(),
            &Recipe::new(Adam::default()),
            vec![Tensor::new(name, &[3], view(), view())],
        )
    };
    let (mut saved, mut loaded) = (build(), build());
    assert_ne!(saved.step_with(&[1.0; 3]), starting_values(3, Dtype::F32, 0));
    loaded.load(&saved.checkpoint()).unwrap();
    assert_eq!(loaded.snapshot(), saved.snapshot());
}
