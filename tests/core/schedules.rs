//! Schedules against the factors that PyTorch's gave.

use crate::support::*;
use std::collections::HashMap;
use wgpu_optim::rules::Sgd;
use wgpu_optim::{Dtype, Plateau, Recipe, Schedule};

fn pytorch() -> HashMap<String, Vec<f64>> {
    serde_json::from_slice(&std::fs::read(test_file("fixtures/pytorch_schedules.json")).unwrap())
        .unwrap()
}

#[test]
fn schedules_agree_with_pytorch() {
    let schedules = [
        ("linear", Schedule::linear(10, 0.1, 0.8)),
        ("cosine", Schedule::cosine(29, 0.1)),
        ("restarts", Schedule::cosine_restarts(4, 1, 0.05)),
        ("growing_restarts", Schedule::cosine_restarts(3, 2, 0.0)),
        ("step", Schedule::step(7, 0.5)),
        ("exponential", Schedule::exponential(0.9)),
        ("polynomial", Schedule::polynomial(20, 2.0)),
        ("one_cycle", Schedule::one_cycle(30, 0.3, 0.04, 4e-6)),
        (
            "sequence",
            Schedule::warmup(5)
                .then(Schedule::exponential(0.9).lasting(10))
                .then(Schedule::cosine(14, 0.0)),
        ),
    ];
    let expected = pytorch();
    for (name, schedule) in schedules {
        assert_eq!(expected[name].len(), 30);
        (0..)
            .zip(&expected[name])
            .for_each(|(step, &factor)| assert_near(schedule.factor(step), factor, 1e-12));
    }
}

#[test]
fn a_plateau_agrees_with_pytorch_and_reaches_the_gpu() {
    let expected = pytorch();
    for (name, maximize) in [("plateau_min", false), ("plateau_max", true)] {
        let plateau = Plateau {
            factor: 0.5,
            patience: 2,
            threshold: 0.01,
            cooldown: 1,
            min_factor: 0.1,
            maximize,
        };
        let mut model = Model::of(
            &Recipe::new(Sgd { lr: 1.0, ..Sgd::default() }).schedule(Schedule::plateau(plateau)),
            &[0.0],
            Dtype::F32,
        );
        for (&metric, &factor) in expected["metrics"].iter().zip(&expected[name]) {
            assert_near(model.values(0)[0] - model.step_with(&[1.0])[0], factor, 2e-6);
            model.optimizer.report_metric(metric);
        }
        assert_eq!(model.optimizer.lr_factor().unwrap(), 0.1);
    }
}

#[test]
fn warmup_stable_decay_has_its_three_phases_and_then_holds() {
    let schedule = Schedule::warmup_stable_decay(2, 2, 4, 0.0);
    assert_eq!(
        [0, 1, 2, 3, 4, 5, 6, 7, 8, u64::MAX].map(|step| schedule.factor(step)),
        [0.5, 1.0, 1.0, 1.0, 1.0, 0.75, 0.5, 0.25, 0.0, 0.0]
    );
    assert_eq!(Schedule::warmup(0).then(Schedule::cosine(4, 0.0)).factor(0), 1.0);
}

#[test]
fn a_phase_that_was_cut_short_holds_its_last_factor() {
    let table = Schedule::from_fn(|step| [1.0, 0.5][step as usize]).lasting(2);
    assert_eq!([1, 2, 9].map(|step| table.factor(step)), [0.5; 3]);
    let cycles = Schedule::cosine_restarts(2, 1, 0.0).lasting(4);
    assert_near(cycles.factor(4), 0.5, 1e-12);
    assert_eq!(Schedule::linear(4, 1.0, 0.0).lasting(4).factor(9), 0.0);
    assert_eq!(Schedule::warmup(4).factor(u64::MAX), 1.0);
}
