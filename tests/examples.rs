//! The examples' own code, run as their commands run it.

#[path = "../examples/common/mod.rs"]
mod common;

use common::digits::{Digits, Run, Settings, Standing};
use common::layers::{Layers, record};
use common::model::{Architecture, Input, Model};
use common::plot::{Curve, Plot};
use common::trainer::Trainer;
use pollster::block_on;
use wgpu_optim::{Contents, Dtype, Gpu, Preset, rules};

fn layers(dtype: Dtype) -> Layers {
    Layers::new(&Gpu::open_blocking().unwrap(), dtype).unwrap()
}

fn train_until(run: &mut Run, epoch: u32) -> Standing {
    (run.epoch()..epoch).map(|_| block_on(run.train_epoch()).unwrap()).last().unwrap()
}

fn parameter_bits(trainer: &Trainer) -> Vec<u32> {
    let gpu = &trainer.model.layers.gpu;
    let tensors = trainer.optimizer.tensors();
    tensors
        .flat_map(|tensor| gpu.read(tensor.values()).unwrap().wait().unwrap())
        .map(f32::to_bits)
        .collect()
}

#[test]
fn the_default_run_classifies_96_percent_of_held_out_digits() {
    let digits = Digits::load();
    assert_eq!([digits.training.len(), digits.held_out.len()], [1437, 360]);
    for preset in [Preset::F32, Preset::Compact] {
        let settings = Settings { preset, ..Settings::default() };
        let mut run = Run::new(&layers(preset.dtype()), &settings).unwrap();
        let end = train_until(&mut run, settings.epochs);
        assert!(end.held_out.accuracy >= 0.96, "{preset:?}: {end:?}");
    }
}

#[test]
fn every_rule_trains_the_digits() {
    let layers = layers(Dtype::F32);
    for (name, _) in rules::all() {
        let settings = Settings { rule: name.into(), epochs: 6, ..Settings::default() };
        let mut run = Run::new(&layers, &settings).unwrap();
        let start = block_on(run.standing()).unwrap();
        let end = train_until(&mut run, settings.epochs);
        assert!(end.training.loss < start.training.loss / 4.0, "{name}: {start:?} to {end:?}");
        assert!(end.held_out.accuracy > 0.88, "{name}: {end:?}");
        if name == "sophia" {
            let curvature = run.trainer.optimizer.input("output.bias").unwrap();
            let curvature = layers.gpu.read(curvature).unwrap().wait().unwrap();
            // A bias's curvature is the mean of p·(1 − p), which is under 0.1 for ten classes.
            assert!(curvature[..10].iter().all(|h| (1e-3..0.3).contains(h)), "{curvature:?}");
        }
    }
}

#[test]
fn single_digits_and_full_batches_train() {
    let layers = layers(Dtype::F32);
    for (batch, epochs) in [(Some(1), 1), (None, 30)] {
        let mut run =
            Run::new(&layers, &Settings { batch, epochs, ..Settings::default() }).unwrap();
        let end = train_until(&mut run, epochs);
        assert!(end.held_out.accuracy > 0.8, "{batch:?}: {end:?}");
    }
    for batch in [Some(0), Some(1438)] {
        let refusal = Run::new(&layers, &Settings { batch, ..Settings::default() }).err().unwrap();
        assert!(refusal.to_string().contains("use 1 to 1437"), "{refusal}");
    }
}

#[test]
fn a_resumed_run_equals_an_unbroken_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    let cases =
        [("adamw", Preset::Compact), ("sophia", Preset::F32), ("adamw_schedule_free", Preset::F32)];
    for (rule, preset) in cases {
        let layers = layers(preset.dtype());
        let settings = Settings { rule: rule.into(), preset, epochs: 3, ..Settings::default() };
        let [mut unbroken, mut resumed] = [(); 2].map(|()| Run::new(&layers, &settings).unwrap());
        train_until(&mut unbroken, 1);
        unbroken.trainer.optimizer.save(&path, Contents::StateAndParameters).unwrap();
        resumed.trainer.optimizer.load(&path).unwrap();
        assert_eq!(resumed.epoch(), 1);
        assert_eq!(train_until(&mut resumed, 3), train_until(&mut unbroken, 3), "{rule}");
        assert!(parameter_bits(&resumed.trainer) == parameter_bits(&unbroken.trainer), "{rule}");
    }
}

#[test]
fn the_layers_gradients_match_finite_differences() {
    let layers = layers(Dtype::F32);
    let gpu = &layers.gpu;
    // Five examples and seven classes both need padding, and tokens repeat.
    let input = Input::Tokens { context: 3, width: 4 };
    let model =
        Model::new(&layers, Architecture { input, hidden: vec![8, 4], classes: 7 }, 1).unwrap();
    let pass = model.pass(5).unwrap();
    gpu.write_words(&pass.inputs, &[0, 0, 1, 2, 6, 6, 5, 4, 3, 1, 1, 1, 6, 0, 2]).unwrap();
    gpu.write_words(&pass.labels, &[6, 0, 3, 3, 5]).unwrap();
    let read = |view: &_| gpu.read(view).unwrap().wait().unwrap();
    let mean_loss = || {
        let mut encoder = gpu.encoder();
        record(&mut encoder, pass.forward.iter().chain([&pass.loss]).chain(&pass.backward));
        gpu.submit(encoder).unwrap();
        read(&pass.scores).iter().step_by(2).map(|&loss| f64::from(loss)).sum::<f64>() / 5.0
    };
    for tensor in model.arena.tensors() {
        mean_loss();
        let (values, grad) = (read(tensor.values()), read(tensor.grad().unwrap()));
        assert!(grad.iter().any(|grad| grad.abs() > 2e-3), "{} has no gradient", tensor.name());
        for (index, &found) in grad.iter().enumerate() {
            let [below, above] = [-2e-3, 2e-3].map(|nudge| {
                let mut nudged = values.clone();
                nudged[index] += nudge;
                gpu.write(tensor.values(), &nudged).unwrap();
                mean_loss()
            });
            let expected = (above - below) / 4e-3;
            let name = tensor.name();
            assert!(
                (f64::from(found) - expected).abs() < 2e-4,
                "{name}[{index}]: {found}, {expected}"
            );
        }
        gpu.write(tensor.values(), &values).unwrap();
    }
}

#[test]
fn a_plot_escapes_its_text_and_leaves_out_bad_points() {
    let points = vec![(0.0, 1.0), (1.0, f64::NAN), (2.0, 0.0), (3.0, f64::INFINITY), (4.0, 0.1)];
    let curves =
        [Curve { label: "<b>&".into(), points }, Curve { label: "none".into(), points: vec![] }];
    for curves in [&curves[..], &[]] {
        let svg = Plot { title: "a < b", x_label: "x", y_label: "y" }.svg(curves);
        assert_eq!(svg.contains(">&lt;b&gt;&amp;<"), !curves.is_empty());
        assert!(svg.contains("a &lt; b") && !svg.contains("NaN") && !svg.contains("inf"), "{svg}");
    }
}
