//! What the textbooks say of the rules, on the GPU.

use crate::support::*;
use wgpu_optim::rules::{Adadelta, Adagrad, Adam, RmsProp, Rule, Sgd};
use wgpu_optim::{Dtype, Recipe};

/// The points that `rule` visits on `Σ curvature·x²/2`, from all ones.
fn descend<const N: usize>(rule: impl Rule, curvature: [f32; N], steps: usize) -> Vec<Vec<f32>> {
    let mut model = Model::of(&Recipe::new(rule), &[1.0; N], Dtype::F32);
    let next = |x: &Vec<f32>| {
        Some(model.step_with(&std::array::from_fn::<_, N, _>(|index| curvature[index] * x[index])))
    };
    std::iter::successors(Some(vec![1.0; N]), next).take(steps + 1).collect()
}

fn momentum(lr: f64, nesterov: bool) -> Sgd {
    Sgd { lr, momentum: 0.9, nesterov, ..Sgd::default() }
}

#[test]
fn with_a_constant_gradient_the_corrected_moment_is_the_gradient() {
    let mut model =
        Model::of(&Recipe::new(Adam { lr: 0.01, ..Adam::default() }), &[0.0], Dtype::F32);
    for step in 1..=30 {
        assert_near(model.step_with(&[0.3])[0], -0.01 * f64::from(step), 2e-7);
        assert_near(
            f64::from(model.state(0).values["exp_avg"][0]) / (1.0 - 0.9f64.powi(step)),
            0.3,
            2e-7,
        );
    }
}

#[test]
fn only_adagrads_steps_shrink_to_nothing() {
    let late_over_early = |rule: Box<dyn Rule>| {
        let mut model = Model::of(&Recipe::new(rule), &[0.0], Dtype::F32);
        model.set_grad(0, &[1.0]);
        let [early, late] = [500, 7500].map(|steps| {
            model.repeat(steps);
            model.values(0)[0] - model.step_with(&[1.0])[0]
        });
        late / early
    };
    assert_near(late_over_early(Adagrad::default().into()), 0.25, 0.01);
    assert_near(late_over_early(RmsProp::default().into()), 1.0, 0.01);
    assert!(late_over_early(Adadelta::default().into()) >= 1.0);
}

#[test]
fn momentum_crosses_a_narrow_valley_sooner() {
    let arrival = |rule| {
        descend(rule, [1.0, 100.0], 500).iter().rposition(|x| x[0].hypot(x[1]) > 0.01).unwrap()
    };
    let (plain, with_momentum) =
        (arrival(Sgd { lr: 0.015, ..Sgd::default() }), arrival(momentum(0.015, false)));
    assert!(plain == 304 && with_momentum < 100, "{plain}, {with_momentum}");
}

#[test]
fn nesterov_overshoots_less_than_momentum() {
    let [plain, ahead] = [false, true].map(|nesterov| {
        descend(momentum(0.1, nesterov), [1.0], 40).iter().fold(0f32, |most, x| most.max(-x[0]))
    });
    assert!(0.0 < ahead && ahead < 0.7 * plain, "{ahead}, {plain}");
}

#[test]
fn nesterov_stores_the_look_ahead_point_of_the_classic_form() {
    let (mut weight, mut velocity) = (1.0, 0.0);
    for stored in descend(momentum(0.1, true), [3.0], 30) {
        let ahead = weight + 0.9 * velocity;
        assert_near(stored[0], ahead, 1e-6);
        velocity = 0.9 * velocity - 0.1 * 3.0 * ahead;
        weight += velocity;
    }
}
