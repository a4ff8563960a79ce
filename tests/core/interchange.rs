//! Files that other programs, or earlier releases, wrote. `tools/make_fixtures.py` makes PyTorch's.

use crate::support::*;
use wgpu_optim::rules::{Adafactor, Adam, AdamW, NAdam};
use wgpu_optim::{Contents, Dtype, LossScale, Preset, Recipe, Rows, Schedule, Tensor};

const SHAPES: &[&[usize]] = &[&[5, 7], &[7]];

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(test_file(&format!("fixtures/{name}.safetensors"))).unwrap()
}

/// Loads `checkpoint`, takes PyTorch's next five steps, and checks that it ends where PyTorch did.
fn assert_continues_as_pytorch(checkpoint: &str, expected: &str) {
    let recipe = Recipe::new(AdamW::default()).schedule(Schedule::exponential(0.9));
    let (mut model, run) = (Model::new(&recipe, SHAPES), Editable::new(&fixture("pytorch_runs")));
    assert_eq!(model.load(&fixture(checkpoint)).unwrap().schedule_step, 5);
    for step in 5..10 {
        (0..2)
            .for_each(|index| model.set_grad(index, &run.floats(&format!("grad/{step}/t{index}"))));
        model.repeat(1);
    }
    for index in 0..2 {
        let expected = run.floats(&format!("{expected}/t{index}"));
        model
            .values(index)
            .into_iter()
            .zip(expected)
            .for_each(|(found, expected)| assert_near(found, expected.into(), 3e-7));
    }
}

#[test]
fn a_pytorch_run_goes_on_here() {
    assert_continues_as_pytorch("from_pytorch", "unbroken");
}

#[test]
fn a_run_from_here_goes_on_in_pytorch() {
    assert_continues_as_pytorch("v1_adamw", "imported");
    // What is written today has the form that PyTorch was given.
    let form = |bytes: &[u8]| {
        Editable::new(bytes)
            .tensors
            .into_iter()
            .map(|(key, (dtype, shape, _))| (key, dtype, shape))
            .collect::<Vec<_>>()
    };
    assert_eq!(form(&adamw_run().checkpoint()), form(&fixture("v1_adamw")));
}

#[test]
fn the_manual_shows_the_python_that_made_the_fixtures() {
    let text = |path| std::fs::read_to_string(test_file(path)).unwrap().replace('\r', "");
    let code = text("../tools/pytorch_checkpoint.py");
    assert!(text("../docs/checkpoints.md").contains(&code[code.find("import json").unwrap()..]));
}

#[test]
fn picked_rows_agree_with_sparse_adam() {
    let run = Editable::new(&fixture("pytorch_runs"));
    let (mask, view) = (words(gpu(), &[0; 5]), || gpu().zeros(35, Dtype::F32).unwrap());
    let tensor = Tensor::new("t0", &[5, 7], view(), view()).with_rows(Rows::Mask(mask.clone()));
    // SparseAdam adds eps before the bias correction, so it is made too small to matter.
    let mut model = Model::on(
        gpu(),
        &Recipe::new(Adam { lr: 0.01, eps: 1e-12, ..Adam::default() }),
        vec![tensor],
    );
    gpu().write(model.tensors[0].values(), &run.floats("start/t0")).unwrap();
    for step in 0..10 {
        gpu().write(&mask, &run.floats(&format!("mask/{step}"))).unwrap();
        model.step_with(&run.floats(&format!("grad/{step}/t0")));
    }
    model
        .values(0)
        .into_iter()
        .zip(run.floats("sparse/t0"))
        .for_each(|(found, expected)| assert_near(found, expected.into(), 3e-7));
}

fn adamw_run() -> Model {
    let mut model = Model::new(
        &Recipe::new(AdamW { lr: 0.02, betas: (0.8, 0.95), weight_decay: 0.1, ..AdamW::default() }),
        SHAPES,
    );
    model.random_steps(0..5);
    model
}

/// Has every kind of array and of metadata that the format knows.
fn full_model() -> Model {
    let recipe = Recipe::new(NAdam::default())
        .group_of("factored", ["t0"], Adafactor::default())
        .storage(Preset::Compact24)
        .group_storage(
            "factored",
            wgpu_optim::Storage { rounding: wgpu_optim::Rounding::Master, ..Default::default() },
        )
        .schedule(Schedule::plateau(Default::default()))
        .loss_scale(LossScale { init_scale: 2.0, ..LossScale::default() })
        .clip_norm(1.0)
        .ema(0.9);
    Model::typed(&recipe, &[&[5, 7], &[37]], Dtype::Bf16)
}

#[test]
fn a_version_1_checkpoint_opens_whole() {
    let mut model = full_model();
    model.load(&fixture("v1_full")).unwrap();
    let (saved, again) = (Editable::new(&fixture("v1_full")), Editable::new(&model.checkpoint()));
    assert!(saved.tensors == again.tensors && saved.metadata == again.metadata);
    let statistics = model.statistics();
    assert_eq!(
        (statistics.applied_steps, statistics.bad_tensor.as_deref(), statistics.loss_scale),
        (4, Some("t1"), 1.0)
    );
    // The codes still mean what they did.
    let decoded = Editable::new(&fixture("v1_full_as_f32"));
    for (name, values) in model.state(1).values {
        assert_eq!(values, decoded.floats(&format!("{name}/t1")));
    }
}

#[test]
#[ignore = "writes the fixtures of a new format version; those of a released one must never change"]
fn write_version_fixtures() {
    let path = |name: &str| test_file(&format!("fixtures/v1_{name}.safetensors"));
    adamw_run().optimizer.save(path("adamw"), Contents::StateAndParameters).unwrap();
    let mut model = full_model();
    model.optimizer.report_metric(0.5);
    model.random_steps(0..4);
    model.set_grad(1, &[f32::NAN; 37]);
    model.repeat(1);
    model.optimizer.save(path("full"), Contents::StateAndParameters).unwrap();
    let state = model.state(1).values.into_iter();
    let tensors = state.map(|(name, values)| {
        (
            format!("{name}/t1"),
            (safetensors::Dtype::F32, vec![values.len()], bytemuck::pod_collect_to_vec(&values)),
        )
    });
    std::fs::write(
        path("full_as_f32"),
        Editable { metadata: [("of".into(), "v1_full".into())].into(), tensors: tensors.collect() }
            .bytes(),
    )
    .unwrap();
}
