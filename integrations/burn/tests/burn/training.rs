//! The example's transformer, by hand and under `Learner`.

use crate::model::{Transformer, batches};
use crate::{assert_close, device, fused, values};
use burn::lr_scheduler::cosine::CosineAnnealingLrSchedulerConfig;
use burn::nn::LinearConfig;
use burn::optim::{AdamWConfig, GradientsParams, ModuleOptimizer, MuonConfig, OptimizerRecord};
use burn::tensor::Tensor;
use burn::train::metric::LossMetric;
use burn::train::{Learner, SupervisedTraining};
use std::path::Path;
use wgpu_optim_burn::{Error, Preset, Recipe, SharedOptimizer, Weights, rules::AdamW};

const LR: f64 = 2e-3;

fn burns_adamw() -> ModuleOptimizer {
    AdamWConfig::new().with_weight_decay(0.1).init()
}

fn matching_recipe() -> Recipe {
    Recipe::new(AdamW { eps: 1e-5, weight_decay: 0.1, ..AdamW::default() })
}

fn losses(
    mut model: Transformer,
    mut step: impl FnMut(Transformer, GradientsParams) -> Transformer,
) -> Vec<f32> {
    let mut losses = Vec::new();
    for batch in batches(200, &device()).iter() {
        let loss = model.forward(batch.unwrap()).loss;
        let grads = GradientsParams::from_grads(loss.backward(), &model);
        model = step(model, grads);
        losses.push(loss.into_scalar());
    }
    losses
}

#[test]
fn two_hundred_steps_follow_burns_adamw_and_leave_a_clone_alone() {
    let model = Transformer::new(&device());
    let start = values(&model);
    let (mut ours, mut burns) = (fused(&matching_recipe(), &model), burns_adamw());
    let (mut steps, mut midway) = (0, None);
    let found = losses(model.clone(), |model, grads| {
        steps += 1;
        if steps == 100 {
            midway = Some((model.clone(), values(&model)));
        }
        ours.step(LR, model, grads).unwrap()
    });
    let (clone, before) = midway.unwrap();
    assert_eq!(values(&clone), before);
    assert_eq!(values(&model), start);

    let expected = losses(model, |model, grads| burns.step(LR, model, grads));
    assert!(expected[199] < 0.6 * expected[0], "{expected:?}");
    let gap = found.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    println!("the loss goes from {} to {}, at most {gap:e} from Burn's", found[0], found[199]);
    assert_close(&found, &expected, 1e-3);
}

/// Two epochs of five steps, or those after the epoch `resume`.
fn learn(
    directory: &Path,
    model: Transformer,
    optimizer: ModuleOptimizer,
    resume: Option<usize>,
) -> Transformer {
    let run = SupervisedTraining::new(directory, batches(5, &device()), batches(1, &device()))
        .metrics((LossMetric::new(),))
        .with_application_logger(None)
        .with_default_checkpointers()
        .num_epochs(2);
    let run = if let Some(epoch) = resume { run.checkpoint(epoch) } else { run };
    let scheduler = CosineAnnealingLrSchedulerConfig::new(LR, 10).init().unwrap();
    let result = run.launch(Learner::new(model, optimizer, scheduler));
    assert!(result.error.is_none(), "{:?}", result.error);
    result.model
}

#[test]
fn a_resumed_learner_equals_an_unbroken_one() {
    let directory = tempfile::tempdir().unwrap();
    let recipe = matching_recipe().clip_norm(0.5).ema(0.8).storage(Preset::State8);
    // Each run has a model of its own, with other values and ids, as a new process would.
    let [unbroken, resumed] = [None, Some(1)].map(|resume| {
        let model = Transformer::new(&device());
        let shared = SharedOptimizer::new(fused(&recipe, &model));
        let model = learn(directory.path(), model, shared.clone().into(), resume);
        let mut optimizer = shared.lock();
        assert_eq!(optimizer.statistics().unwrap().wait().unwrap().applied_steps, 10);
        (values(&model), values(&optimizer.weights(&model, Weights::Average).unwrap()))
    });
    assert_ne!(unbroken.0, unbroken.1);
    assert_close(&resumed.0, &unbroken.0, 0.0);
    assert_close(&resumed.1, &unbroken.1, 0.0);

    // Resumed at its end, a learner takes no step, and so hands nothing over.
    let model = Transformer::new(&device());
    let shared = SharedOptimizer::new(fused(&recipe, &model));
    let model = learn(directory.path(), model, shared.clone().into(), Some(2));
    let average = || shared.lock().weights(&model, Weights::Average);
    assert!(matches!(average(), Err(Error::NotStarted)));
    assert!(matches!(shared.load_record(burns_adamw().to_record()), Err(Error::OtherRecord)));
    let record = OptimizerRecord::load(directory.path().join("checkpoint/optim-2.bpk")).unwrap();
    assert_eq!(shared.load_record(record).unwrap(), 10);
    assert_close(&values(&average().unwrap()), &unbroken.1, 0.0);
}

#[test]
fn optimize_serves_burns_own_muon() {
    let model = LinearConfig::new(3, 2).with_bias(false).init(&device());
    let grads = || {
        let loss = model.forward(Tensor::<2>::ones([1, 3], &device())).square().sum();
        GradientsParams::from_grads(loss.backward(), &model)
    };
    let muon = || MuonConfig::new().init();
    let found = wgpu_optim_burn::optimize(model.clone(), &mut muon(), LR.into(), grads());
    assert_ne!(values(&found), values(&model));
    assert_close(&values(&found), &values(&muon().step(LR, model.clone(), grads())), 1e-6);
}

#[test]
fn a_learner_with_a_scheduler_follows_burns_adamw() {
    let model = Transformer::new(&device());
    let start = values(&model);
    let [ours, burns] =
        [fused(&matching_recipe(), &model).into(), burns_adamw()].map(|optimizer| {
            values(&learn(tempfile::tempdir().unwrap().path(), model.clone(), optimizer, None))
        });
    assert!(burns.iter().zip(start).any(|(end, start)| (end - start).abs() > 5e-3));
    assert_close(&ours, &burns, 5e-5);
}
