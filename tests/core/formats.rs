//! 16-bit and 8-bit storage.

use crate::support::*;
use half::{bf16, f16};
use wgpu_optim::codec::{BLOCK, Code8};
use wgpu_optim::harness::gradient;
use wgpu_optim::rules::{Adam, AdamW, Adamax, NAdam, Rule, Sgd};
use wgpu_optim::{DEFAULT_GROUP, Dtype, Preset, Recipe, Rounding, StateFormat, Storage, Tensor};

const HALVES: [Dtype; 2] = [Dtype::Bf16, Dtype::F16];
const STATES: [StateFormat; 3] = [StateFormat::F32, StateFormat::Bf16, StateFormat::Block8];
const ROUNDINGS: [Rounding; 3] = [Rounding::Stochastic, Rounding::Remainder, Rounding::Master];

fn state(state: StateFormat) -> Storage {
    Storage { state, ..Storage::default() }
}

fn rounding(rounding: Rounding) -> Storage {
    Storage { rounding, ..Storage::default() }
}

fn bare_descent() -> Recipe {
    Recipe::new(Sgd { lr: 1.0, ..Sgd::default() }).skip_non_finite(false)
}

fn by_half_crate(dtype: Dtype, bits: u16) -> f32 {
    if dtype == Dtype::F16 { f16::from_bits(bits).to_f32() } else { bf16::from_bits(bits).to_f32() }
}

fn same(a: f32, b: f32) -> bool {
    a == b || (a.is_nan() && b.is_nan())
}

#[test]
fn every_16_bit_pattern_decodes_as_in_the_half_crate() {
    for dtype in HALVES {
        let grad = words(
            gpu(),
            &(0..32768).map(|pair| 2 * pair + ((2 * pair + 1) << 16)).collect::<Vec<_>>(),
        );
        let grad = wgpu_optim::View { len: 65536, dtype, ..grad };
        let mut model = Model::on(
            gpu(),
            &bare_descent(),
            vec![Tensor::new("t0", &[65536], gpu().zeros(65536, Dtype::F32).unwrap(), grad)],
        );
        gpu().write(model.tensors[0].values(), &[0.0; 65536]).unwrap();
        model.repeat(1);
        for (bits, found) in (0..=u16::MAX).zip(model.values(0)) {
            let expected = by_half_crate(dtype, bits);
            // WGSL lets arithmetic flush f32's subnormals, which only bf16 reaches.
            assert!(
                same(-found, expected) || (expected.is_subnormal() && found == 0.0),
                "{dtype:?} {bits:#x}: {found}"
            );
            assert!(same(dtype.decode(bits.into()), expected));
        }
    }
}

#[test]
fn rounding_to_nearest_is_the_half_crates_but_never_overflows() {
    for dtype in HALVES {
        // Every value, every midpoint, and the f32 on each side of it.
        let around = |bits: u16| {
            let [value, next] = [bits, bits.wrapping_add(1)].map(|bits| by_half_crate(dtype, bits));
            let middle = value / 2.0 + next / 2.0;
            [value, middle, middle.next_down(), middle.next_up()]
        };
        let values: Vec<_> = (0..=u16::MAX)
            .flat_map(around)
            .chain([65519.0, 65520.0, -1e5, f32::MAX, f32::MIN, 1e-30])
            .collect();
        let [source, copy] =
            [Dtype::F32, dtype].map(|dtype| gpu().zeros(values.len() as u64, dtype).unwrap());
        gpu().write(&source, &values).unwrap();
        wgpu_optim::Optimizer::new(
            gpu(),
            &bare_descent(),
            [Tensor::new("t0", &[values.len()], source, None).with_copy(copy.clone())],
        )
        .unwrap();
        let largest = if dtype == Dtype::F16 { f16::MAX.to_f32() } else { bf16::MAX.to_f32() };
        for (value, found) in values.into_iter().zip(read(gpu(), &copy)) {
            let nearest = if dtype == Dtype::F16 {
                f16::from_f32(value).to_f32()
            } else {
                bf16::from_f32(value).to_f32()
            };
            let expected = if value.is_finite() { nearest.clamp(-largest, largest) } else { value };
            assert!(
                same(found, expected) && same(dtype.decode(dtype.encode(value)), expected),
                "{dtype:?} {value:e}: {found:e}"
            );
        }
    }
}

const SAMPLES: usize = 1 << 16;

/// Checks that `found` takes only the twin's two values, with a mean within five deviations of `exact`.
#[track_caller]
fn assert_unbiased(found: &[f32], exact: f32, twin: impl Fn(u32) -> f32) {
    let ends = [1, u32::MAX].map(&twin);
    let gap = f64::from((ends[1] - ends[0]).abs());
    assert!(gap > 0.0 && found.iter().all(|value| ends.contains(value)), "{exact:e}: {ends:?}");
    assert_near(mean(found), exact.into(), 5.0 * gap / 2.0 / (found.len() as f64).sqrt());
    assert_near(
        mean(&(0..1 << 12).map(|noise| twin((noise << 20) + (1 << 19))).collect::<Vec<_>>()),
        exact.into(),
        gap / 4096.0,
    );
}

#[test]
fn stochastic_rounding_of_parameters_is_unbiased() {
    for dtype in HALVES {
        let [values, grad] =
            [dtype, Dtype::F32].map(|dtype| gpu().zeros(SAMPLES as u64, dtype).unwrap());
        let mut model = Model::on(
            gpu(),
            &bare_descent(),
            vec![Tensor::new("t0", &[SAMPLES], values.clone(), grad)],
        );
        let mut round = |exact: f32| {
            gpu().write(&values, &[0.0; SAMPLES]).unwrap();
            model.step_with(&[-exact; SAMPLES])
        };
        for exact in [1.0003, -0.99999, 0.3, 60_001.0, 3.1e-6, -1.1e-8] {
            assert_unbiased(&round(exact), exact, |noise| {
                dtype.decode(dtype.encode_stochastic(exact, noise))
            });
        }
        assert!(round(f32::MAX).iter().all(|value| value.is_finite() && *value > 6e4));
        assert!(round(f32::from_bits(0x7fff_ffff)).iter().all(|value| value.is_nan()));
    }
}

#[test]
fn eight_bit_state_is_unbiased_and_decodes_as_its_twin() {
    // With both betas 0, the moments are the gradient and its square.
    let recipe = Recipe::new(Adam { betas: (0.0, 0.0), ..Adam::default() })
        .storage(state(StateFormat::Block8));
    let block: [f32; BLOCK] = [
        1.01, -0.77, 0.51, 0.333, -0.1, 0.071, -0.03, 0.0123, 0.9, -0.99, 0.0051, -0.004, 0.27,
        0.6, -0.45, 0.02,
    ];
    for size in [1.0, 3e-10, 7e8] {
        let mut model = Model::of(&recipe, &[0.0; SAMPLES], Dtype::F32);
        let grads = block.map(|value| value * size);
        model.step_with(&grads.repeat(SAMPLES / BLOCK));
        for (name, code, exact) in [
            ("exp_avg", Code8::Signed, grads),
            ("exp_avg_sq", Code8::NonNegative, grads.map(|grad| grad * grad)),
        ] {
            let (found, scale) = (model.state(0).values.remove(name).unwrap(), code.scale(&exact));
            for (lane, exact) in exact.into_iter().enumerate() {
                let lane: Vec<_> = found.iter().copied().skip(lane).step_by(BLOCK).collect();
                assert_unbiased(&lane, exact, |noise| {
                    code.decode(code.encode(exact, scale, noise), scale)
                });
            }
        }
    }
}

#[test]
fn rounding_depends_on_the_seed_the_tensor_and_the_step() {
    let outcomes = |seed| {
        let mut model = Model::typed(&bare_descent().seed(seed), &[&[256], &[256]], Dtype::Bf16);
        [(); 2].map(|()| {
            model
                .tensors
                .iter()
                .for_each(|tensor| gpu().write(tensor.values(), &[1.0; 256]).unwrap());
            model.set_grad(1, &[0.002; 256]);
            [model.step_with(&[0.002; 256]), model.values(1)]
        })
    };
    let ([[first, other_tensor], [later, _]], [[other_seed, _], _]) = (outcomes(1), outcomes(2));
    assert_eq!(outcomes(1)[0][0], first);
    for other in [other_tensor, later, other_seed] {
        assert!((90..166).contains(&first.iter().zip(other).filter(|(a, b)| *a != b).count()));
    }
}

#[test]
fn slow_weight_decay_is_not_rounded_away() {
    let decay = |dtype, storage: Storage| {
        let mut model = Model::of(
            &Recipe::new(AdamW::default()).storage(storage).skip_non_finite(false),
            &[1.0; 4096],
            dtype,
        );
        model.repeat(10_000);
        mean(&model.values(0))
    };
    let presets = Preset::ALL.iter().map(|&preset| (preset.dtype(), preset.into()));
    let others = ROUNDINGS
        .map(|kind| (Dtype::F16, rounding(kind)))
        .into_iter()
        .chain([(Dtype::Bf16, rounding(Rounding::Master))]);
    for (dtype, storage) in presets.into_iter().chain(others) {
        // Half of bf16's last place, as a master's visible values all round one way.
        assert_near(decay(dtype, storage), 0.9048, 0.002);
    }
    assert_eq!(decay(Dtype::Bf16, rounding(Rounding::Nearest)), 1.0);
}

#[test]
fn a_slow_average_decays_in_every_state_format() {
    for format in STATES {
        let mut model = Model::of(
            &Recipe::new(Adam { betas: (0.9, 0.0), ..Adam::default() }).storage(state(format)),
            &[0.0; 4096],
            Dtype::F32,
        );
        model.step_with(&[1.0; 4096]);
        assert_near(mean(&model.state(0).values["exp_avg_sq"]), 1.0, 1e-3);
        model.optimizer.edit_rule(DEFAULT_GROUP, |adam: &mut Adam| adam.betas.1 = 0.999).unwrap();
        model.set_grad(0, &[0.0; 4096]);
        model.repeat(1000);
        assert_near(mean(&model.state(0).values["exp_avg_sq"]), 0.3677, 0.005);
    }
}

#[test]
fn very_unequal_gradients_in_a_block_take_no_huge_step() {
    let rules: [Box<dyn Rule>; 3] =
        [Adam::default().into(), NAdam::default().into(), Adamax::default().into()];
    for (rule, format) in rules.iter().flat_map(|rule| STATES.map(|format| (rule, format))) {
        let mut model = Model::of(
            &Recipe::new(rule.with_lr(1.0).unwrap()).storage(state(format)),
            &[0.0; SAMPLES],
            Dtype::F32,
        );
        let mut before = vec![0.0; SAMPLES];
        for step in 0..30 {
            let after = model.step_with(
                &[1.0, 1e-4, 1e-8, 0.0]
                    .map(|grad| if step == 0 { grad } else { 0.0 })
                    .repeat(SAMPLES / 4),
            );
            assert!(
                after.iter().zip(&before).all(|(after, before)| (after - before).abs() <= 8.0),
                "{rule:?} in {format:?}"
            );
            before = after;
        }
        assert!(
            before[0] < -1.0
                && before[3] == 0.0
                && model.state(0).values.values().flatten().all(|value| value.is_finite())
        );
    }
}

#[test]
fn tiny_gradients_train_as_in_f32() {
    let distance = |preset: Preset, size| {
        let mut model = Model::of(
            &Recipe::new(Adam { eps: 1e-15, ..Adam::default() }).storage(preset),
            &[0.0; 4096],
            preset.dtype(),
        );
        let values = (0..100)
            .map(|step| model.step_with(&gradient(4096, preset.dtype(), 0, step, size)))
            .last()
            .unwrap();
        mean(&values.into_iter().map(f32::abs).collect::<Vec<_>>())
    };
    let expected = distance(Preset::F32, 1.0);
    assert!(expected > 0.05);
    for &preset in Preset::ALL {
        assert_near(distance(preset, 1e-9) / expected, 1.0, 0.01);
    }
}

#[test]
fn f16_survives_a_zero_gradient_and_a_large_one() {
    for (state, rounding) in
        STATES.into_iter().flat_map(|state| ROUNDINGS.map(|rounding| (state, rounding)))
    {
        let start = [0.0, 1.0, -0.25, 6e-8, 65504.0].map(|value| f16::from_f32(value).to_f32());
        let mut model = Model::of(
            &Recipe::new(Adam::default()).storage(Storage { state, rounding }),
            &start,
            Dtype::F16,
        );
        assert_eq!(model.step_with(&[0.0; 5]), start);
    }
    for kind in ROUNDINGS {
        let mut model = Model::of(
            &bare_descent().skip_non_finite(true).clip_norm(1.0).storage(rounding(kind)),
            &[0.0],
            Dtype::F16,
        );
        assert_eq!(model.step_with(&[300.0]), [-1.0]);
    }
}

#[test]
fn hidden_bits_give_way_to_values_that_the_caller_writes() {
    for (dtype, kind) in HALVES
        .into_iter()
        .flat_map(|dtype| [Rounding::Remainder, Rounding::Master].map(|kind| (dtype, kind)))
    {
        let mut model = Model::typed(&bare_descent().storage(rounding(kind)), &[&[300]], dtype);
        model.random_steps(0..2);
        let written = [0.0, 3.0, -1.5].repeat(100);
        gpu().write(model.tensors[0].values(), &written).unwrap();
        for (found, written) in model.step_with(&[0.0; 300]).into_iter().zip(written) {
            // A remainder of exactly half a last place may still tip the value over.
            assert_near(found, written.into(), f64::from(written.abs()) / 128.0 + 1e-7);
        }
    }
}

#[test]
fn each_group_has_its_own_storage() {
    let recipe = Recipe::new(AdamW::default())
        .group_of("exact", ["t1"], AdamW::default())
        .storage(Preset::State8)
        .group_storage("exact", Preset::F32);
    let file = Editable::new(&Model::new(&recipe, &[&[40], &[40]]).checkpoint());
    assert_eq!(
        ["exp_avg.codes/t0", "exp_avg_sq.codes/t0", "exp_avg/t1"]
            .map(|key| file.tensors[key].0.to_string()),
        ["I8", "U8", "F32"]
    );
}
