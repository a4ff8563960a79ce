//! Saving, loading and resuming.

use crate::support::*;
use safetensors::Dtype::{F32, I64};
use serde_json::json;
use std::io::BufRead;
use wgpu_optim::harness::{Layout, Sample, recipe_for};
use wgpu_optim::rules::{self, Adam, AdamW, Sgd};
use wgpu_optim::*;

const SHAPES: &[&[usize]] = &[&[31, 17], &[9001], &[], &[0]];

fn with_every_stage(recipe: Recipe) -> Recipe {
    let scale = LossScale { init_scale: 1.0, growth_interval: 3, ..LossScale::default() };
    let schedule = Schedule::warmup(2).then(Schedule::plateau(Plateau {
        patience: 1,
        factor: 0.5,
        ..Plateau::default()
    }));
    recipe.clip_norm(1.0).ema(0.9).loss_scale(scale).schedule(schedule).tuning(tiny_tiles())
}

fn run(model: &mut Model, steps: std::ops::Range<u32>) {
    for step in steps {
        model.set_random_grads(step);
        if step == 1 {
            model.set_grad(2, &[f32::NAN]);
        }
        model.repeat(1);
        model.optimizer.report_metric(1.0);
    }
}

fn assert_resumes(name: &str, dtype: Dtype, storage: Storage) {
    let recipe = with_every_stage(recipe_for(rules::by_name(name).unwrap()).storage(storage));
    let mut unbroken = Model::typed(&recipe.clone().seed(7), SHAPES, dtype);
    unbroken
        .optimizer
        .set_lr(DEFAULT_GROUP, 0.0123)
        .and(unbroken.optimizer.set_lr_factor(0.9))
        .unwrap();
    unbroken.optimizer.edit_stages(|stages| stages.clip_norm = Some(0.7)).unwrap();
    if let Ok(input) = unbroken.optimizer.input("t0") {
        gpu().write(input, &[0.3; 31 * 17]).unwrap();
    }
    run(&mut unbroken, 0..5);
    let mut resumed = Model::on(
        tiny_gpu(),
        &recipe,
        Layout::Unaligned.allocate(tiny_gpu(), &shapes(SHAPES), dtype).unwrap(),
    );
    let loaded = resumed.load(&unbroken.checkpoint()).unwrap();
    assert_eq!((loaded.contents, loaded.schedule_step), (Contents::StateAndParameters, 5));
    run(&mut unbroken, 5..10);
    run(&mut resumed, 5..10);
    assert!(unbroken.snapshot() == resumed.snapshot(), "{name} in {storage:?}");
    assert_eq!(unbroken.statistics(), resumed.statistics());
    assert_eq!(resumed.state(0).step, 9);
}

#[test]
fn every_rule_resumes_bit_for_bit_in_another_layout() {
    for (name, _) in rules::all() {
        assert_resumes(name, Dtype::F32, Storage::default());
    }
}

fn formats() -> impl Iterator<Item = (Dtype, Storage)> {
    let master = (Dtype::F16, Storage { state: StateFormat::Bf16, rounding: Rounding::Master });
    Preset::ALL.iter().map(|&preset| (preset.dtype(), preset.into())).chain([master])
}

#[test]
fn every_format_resumes_bit_for_bit_in_another_layout() {
    formats().skip(1).for_each(|(dtype, storage)| assert_resumes("adamw", dtype, storage));
    assert_resumes("momentum", Dtype::Bf16, Preset::Compact.into());
}

#[test]
fn a_checkpoint_loads_into_every_other_format() {
    let build = |(dtype, storage): (Dtype, Storage)| {
        Model::typed(&Recipe::new(AdamW::default()).storage(storage), &[&[333]], dtype)
    };
    for from in formats() {
        let mut saved = build(from);
        saved.random_steps(0..3);
        // f32 holds every format exactly, hidden bits included.
        let mut exact = build((Dtype::F32, Storage::default()));
        exact.load(&saved.checkpoint()).unwrap();
        assert_eq!(exact.state(0), saved.state(0));
        assert_eq!(exact.values(0) == saved.values(0), from.1.rounding == Rounding::Stochastic);
        for to in formats() {
            let (mut converted, mut back) = (build(to), build((Dtype::F32, Storage::default())));
            converted.load(&saved.checkpoint()).unwrap();
            back.load(&converted.checkpoint()).unwrap();
            let error = |found: &[f32], expected: &[f32]| {
                let mut sample = Sample::default();
                sample.add(
                    found,
                    &expected.iter().map(|&value| value.into()).collect::<Vec<_>>(),
                    None,
                );
                sample.worst()
            };
            let keeps_bits = to.0 == Dtype::F32 || to.1.rounding != Rounding::Stochastic;
            assert!(
                error(&back.values(0), &exact.values(0)) < if keeps_bits { 2e-5 } else { 4e-3 },
                "{from:?} to {to:?}"
            );
            assert!(
                back.state(0)
                    .values
                    .iter()
                    .all(|(name, found)| error(found, &exact.state(0).values[name]) < 0.032),
                "{from:?} to {to:?}"
            );
        }
    }
}

#[test]
fn a_checkpoint_that_does_not_fit_is_named_and_changes_nothing() {
    let recipe = Recipe::new(AdamW::default()).ema(0.9);
    let mut source = Model::new(&recipe, SHAPES);
    source.random_steps(0..3);
    let good = source.checkpoint();
    let changed = |edit: &dyn Fn(&mut Editable)| Editable::changed(&good, edit);
    let with = |key: &str, dtype, shape: &[usize], data: &[u8]| {
        changed(&|file| drop(file.tensors.insert(key.into(), (dtype, shape.into(), data.into()))))
    };
    let from = |recipe: &Recipe, shapes| Model::new(recipe, shapes).checkpoint();
    let files: [(Vec<u8>, &[&str]); 15] = [
        (good[..good.len() - 1].into(), &["truncated"]),
        (good[..20].into(), &["truncated"]),
        (b"not a checkpoint at all".into(), &["not a safetensors file"]),
        (
            std::fs::read(test_file("traces/step/ema.safetensors")).unwrap(),
            &["some other safetensors file"],
        ),
        (from(&Recipe::new(Sgd::default()).ema(0.9), SHAPES), &["sgd", "adamw"]),
        (
            from(&Recipe::new(AdamW { amsgrad: true, ..AdamW::default() }).ema(0.9), SHAPES),
            &["amsgrad"],
        ),
        (from(&recipe.clone().group_of("extra", ["t0"], AdamW::default()), SHAPES), &["\"extra\""]),
        (from(&recipe, &SHAPES[..3]), &["lacks", "t3"]),
        (changed(&|file| drop(file.tensors.remove("ema/t0"))), &["lacks", "ema/t0"]),
        (changed(&|file| drop(file.tensors.remove("exp_avg_sq/t2"))), &["lacks", "exp_avg_sq/t2"]),
        (
            changed(&|file| file.tensors.get_mut("exp_avg/t0").unwrap().1 = vec![17, 31]),
            &["exp_avg/t0", "[17, 31]", "[31, 17]"],
        ),
        (with("exp_avg/t9", F32, &[], &[0; 4]), &["exp_avg/t9"]),
        (with("step/t3", I64, &[], &[0xff; 8]), &["step/t3", "-1"]),
        (
            changed(&|file| file.edit_json(|json| json["version"] = json!(2))),
            &["version 2", "upgrade"],
        ),
        (
            changed(&|file| file.edit_json(|json| json["groups"][0]["options"]["lr"] = json!(-1))),
            &["`lr`"],
        ),
    ];
    let [mut plain, mut offered] = [(); 2].map(|()| Model::new(&recipe, SHAPES));
    plain.random_steps(5..7);
    offered.random_steps(5..6);
    for (bytes, named) in files {
        assert!(matches!(assert_error(offered.load(&bytes), named), Error::File(_)));
    }
    assert_error(offered.optimizer.load("no/such/file"), &["no/such/file"]);
    offered.random_steps(6..7);
    assert!(plain.snapshot() == offered.snapshot());
}

#[test]
fn what_a_checkpoint_leaves_out_starts_from_its_parameters() {
    let plain = Recipe::new(rules::ScheduleFreeAdamW::default());
    let [mut saved, mut averaged] =
        [plain.clone(), plain.ema(0.5)].map(|recipe| Model::new(&recipe, SHAPES));
    saved.optimizer.set_frozen("t1", true).unwrap();
    saved.random_steps(0..3);
    averaged.random_steps(3..5);
    let without_state = |file: &mut Editable| {
        file.tensors.retain(|key, _| {
            !key.ends_with("/t1") || ["param/t1", "step/t1"].contains(&key.as_str())
        })
    };
    averaged.load(&Editable::changed(&saved.checkpoint(), without_state)).unwrap();
    for index in 0..2 {
        assert_eq!(averaged.state(index), saved.state(index));
        assert_eq!(
            read(gpu(), averaged.optimizer.average(&format!("t{index}")).unwrap()),
            saved.values(index)
        );
    }
    averaged.random_steps(5..6);
    saved.load(&averaged.checkpoint()).unwrap();
    assert_eq!((saved.values(1), saved.state(1)), (averaged.values(1), averaged.state(1)));
    assert!(
        saved_shapes(std::io::Cursor::new(saved.checkpoint()))
            .unwrap()
            .into_values()
            .eq(SHAPES.iter().copied())
    );
}

#[test]
fn state_alone_leaves_the_parameters_as_they_are() {
    let (folder, recipe) = (tempfile::tempdir().unwrap(), Recipe::new(Adam::default()));
    let [mut saved, mut loaded] = [(); 2].map(|()| Model::new(&recipe, SHAPES));
    saved.random_steps(0..2);
    saved.optimizer.save(folder.path().join("state"), Contents::State).unwrap();
    let before = loaded.values(0);
    assert_eq!(
        loaded.optimizer.load(folder.path().join("state")).unwrap().contents,
        Contents::State
    );
    assert_eq!((loaded.values(0), loaded.state(1)), (before, saved.state(1)));
}

#[test]
fn a_lost_device_is_an_error_and_the_checkpoint_resumes_on_a_new_one() {
    let (doomed, recipe) = (open(Default::default()), Recipe::new(AdamW::default()));
    let mut lost = Model::on(
        &doomed,
        &recipe,
        Layout::Arena.allocate(&doomed, &shapes(SHAPES), Dtype::F32).unwrap(),
    );
    let (folder, mut resumed, mut unbroken) =
        (tempfile::tempdir().unwrap(), Model::new(&recipe, SHAPES), Model::new(&recipe, SHAPES));
    let path = folder.path().join("checkpoint");
    lost.random_steps(0..3);
    lost.optimizer.save(&path, Contents::StateAndParameters).unwrap();

    doomed.device().destroy();
    // The caller's own submits, as in a real loop, report nothing.
    let step = |_| {
        let mut encoder = doomed.encoder();
        lost.optimizer.step(&mut encoder).map(|()| _ = doomed.queue().submit([encoder.finish()]))
    };
    assert!(matches!((0..20).try_for_each(step), Err(Error::DeviceLost)));
    assert!(matches!(lost.optimizer.statistics().and_then(Readback::wait), Err(Error::DeviceLost)));
    assert!(matches!(lost.optimizer.save(&path, Contents::State), Err(Error::DeviceLost)));
    assert!(matches!(
        Optimizer::new(&doomed, &recipe, lost.tensors.clone()),
        Err(Error::DeviceLost)
    ));

    resumed.optimizer.load(&path).unwrap();
    resumed.random_steps(3..5);
    unbroken.random_steps(0..5);
    assert!(resumed.snapshot() == unbroken.snapshot());
}

/// The test starts itself again as the process to kill.
#[test]
fn a_process_killed_while_saving_leaves_a_whole_checkpoint() {
    const TARGET: &str = "WGPU_OPTIM_TEST_SAVE_TO";
    let mut model = Model::new(&Recipe::new(Adam::default()), &[&[2_000_000]]);
    if let Some(path) = std::env::var_os(TARGET) {
        for _ in 0..1000 {
            model.repeat(1);
            model.optimizer.save(&path, Contents::StateAndParameters).unwrap();
            println!("saved");
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    let arguments = ["a_process_killed_while_saving", "--nocapture"];
    let mut child = std::process::Command::new(std::env::current_exe().unwrap())
        .args(arguments)
        .env(TARGET, &path)
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = std::io::BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("saved")));
    let whole = path.metadata().unwrap().len();
    let half_written = || {
        std::fs::read_dir(&folder).unwrap().any(|entry| {
            entry.unwrap().metadata().is_ok_and(|file| (1..whole / 2).contains(&file.len()))
        })
    };
    while !half_written() {
        assert!(child.try_wait().unwrap().is_none(), "no save was caught under way");
    }
    child.kill().and(child.wait()).unwrap();
    assert!(model.optimizer.load(&path).unwrap().schedule_step >= 1);
}
