//! Tensors anywhere in the caller's buffers.

use crate::support::*;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use wgpu_optim::harness::{Layout, Sample, compare, recipe_for};
use wgpu_optim::rules::{self, AdamW, Sgd};
use wgpu_optim::{
    Arena, Dtype, Gpu, Preset, Recipe, Rounding, StateFormat, Storage, Tensor, Tuning, View, wgpu,
};

/// NaN in every float type, so that a kernel that reads past a tensor spoils its result too.
const GUARD: u32 = 0x7fff_7fff;

/// A view's buffer, and the words left free before it.
type Spot = (usize, u64);

/// Views between guard words, in buffers that end with their last view.
struct Guarded {
    buffers: Vec<wgpu::Buffer>,
    views: Vec<View>,
}

impl Guarded {
    fn new(gpu: &Gpu, dtype: Dtype, wanted: &[(u64, Spot)]) -> Self {
        let mut ends = [0; 3];
        let offsets: Vec<_> = wanted
            .iter()
            .map(|&(len, (buffer, gap))| {
                let offset = ends[buffer] + 4 * gap;
                ends[buffer] = (offset + len * dtype.size()).next_multiple_of(4);
                offset
            })
            .collect();
        let usage = wgpu::BufferUsages::STORAGE
            | wgpu::BufferUsages::COPY_SRC
            | wgpu::BufferUsages::COPY_DST;
        let buffers = ends.map(|size| {
            gpu.device().create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size,
                usage,
                mapped_at_creation: false,
            })
        });
        for buffer in &buffers {
            gpu.write_words(&View::whole(buffer), &vec![GUARD; buffer.size() as usize / 4])
                .unwrap();
        }
        let views = wanted.iter().zip(offsets).map(|(&(len, (buffer, _)), offset)| {
            View::new(&buffers[buffer], offset, len).with_dtype(dtype)
        });
        Self { views: views.collect(), buffers: buffers.into() }
    }

    fn assert_guards_intact(&self, gpu: &Gpu) {
        for buffer in &self.buffers {
            let words = gpu.read_words(&View::whole(buffer)).unwrap().wait().unwrap();
            let mut bytes: Vec<u8> = bytemuck::pod_collect_to_vec(&words);
            let guards: Vec<u8> = bytemuck::pod_collect_to_vec(&vec![GUARD; bytes.len() / 4]);
            for view in self.views.iter().filter(|view| view.buffer == *buffer) {
                let range =
                    view.offset as usize..(view.offset + view.len * view.dtype.size()) as usize;
                bytes[range.clone()].copy_from_slice(&guards[range]);
            }
            assert!(bytes == guards, "a byte outside the tensors changed");
        }
    }
}

#[derive(Clone, Debug)]
struct Placed {
    shape: Vec<usize>,
    spots: [Spot; 2],
    group: usize,
}

fn placed() -> impl Strategy<Value = Vec<Placed>> {
    let shape = prop_oneof![
        prop::collection::vec(0..9usize, 0..4),
        (1..700usize).prop_map(|len| vec![len]),
        (8200..9000usize).prop_map(|len| vec![len]),
        prop::collection::vec(1..60usize, 2)
    ];
    let spot = || (0..3usize, prop_oneof![Just(0), 0..5u64, 0..300u64]);
    let tensors = prop::collection::vec(
        (shape, [spot(), spot()], 0..3usize).prop_map(|(shape, spots, group)| Placed {
            shape,
            spots,
            group,
        }),
        1..7,
    );
    tensors.prop_filter("fits the tiny device", |tensors| {
        tensors.iter().map(|placed| placed.shape.iter().product::<usize>()).sum::<usize>() < 28_000
    })
}

fn tensors_of(gpu: &Gpu, dtype: Dtype, placed: &[Placed]) -> (Guarded, Vec<Tensor>) {
    let wanted: Vec<_> = placed
        .iter()
        .flat_map(|placed| {
            placed.spots.map(|spot| (placed.shape.iter().product::<usize>() as u64, spot))
        })
        .collect();
    let guarded = Guarded::new(gpu, dtype, &wanted);
    let tensors = placed.iter().zip(guarded.views.chunks(2)).enumerate();
    let tensors = tensors
        .map(|(index, (placed, views))| {
            Tensor::new(format!("t{index}"), &placed.shape, views[0].clone(), views[1].clone())
        })
        .collect();
    (guarded, tensors)
}

/// Runs `check` on seeded inputs, and shrinks one that fails.
fn for_all<S: Strategy>(cases: u32, inputs: S, check: impl Fn(S::Value)) {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(2),
        cases,
        max_shrink_iters: 50,
        failure_persistence: None,
        ..Default::default()
    };
    TestRunner::new(config)
        .run(&inputs, |input| {
            check(input);
            Ok(())
        })
        .unwrap();
}

#[test]
fn any_layout_and_groups_agree_with_the_reference() {
    let inputs = (
        placed(),
        prop::sample::subsequence(
            vec!["sgd", "nesterov", "adagrad", "adamw", "amsgrad", "lamb", "adafactor", "muon"],
            3,
        ),
    );
    for_all(100, inputs, |(placed, names)| {
        let mut recipe = Recipe::new(AdamW { lr: 0.05, ..AdamW::default() })
            .tuning(tiny_tiles())
            .clip_norm(3.0)
            .ema(0.5)
            .zero_grad(true);
        for (group, name) in names.into_iter().enumerate() {
            let members = placed.iter().enumerate().filter(|(_, placed)| {
                placed.group == group && (name != "muon" || placed.shape.len() == 2)
            });
            let rule = rules::by_name(name).unwrap().with_lr(0.2 + 0.1 * group as f64).unwrap();
            recipe = recipe.group_of(name, members.map(|(index, _)| format!("t{index}")), rule);
        }
        let (guarded, tensors) = tensors_of(tiny_gpu(), Dtype::F32, &placed);
        let errors =
            pollster::block_on(compare(tiny_gpu(), &recipe, &tensors, 3, |_, _, _| {})).unwrap();
        assert!(errors.by(Sample::worst).iter().all(|&error| error < 5e-5), "{errors:?}");
        guarded.assert_guards_intact(tiny_gpu());
    });
}

/// Stochastic rounding, the norm and the 16-byte and word-by-word kernels all give one result.
#[test]
fn rounded_formats_give_the_same_bits_in_any_layout() {
    let inputs = (placed(), 0..4usize);
    for_all(40, inputs, |(placed, choice)| {
        let (dtype, storage) = [
            (Dtype::Bf16, Preset::Bf16.into()),
            (Dtype::Bf16, Preset::Compact24.into()),
            (Dtype::F32, Preset::State8.into()),
            (Dtype::F16, Storage { state: StateFormat::Block8, rounding: Rounding::Master }),
        ][choice];
        let recipe = Recipe::new(AdamW { lr: 0.01, ..AdamW::default() })
            .storage(storage)
            .tuning(tiny_tiles())
            .clip_norm(1.0)
            .zero_grad(true);
        let (guarded, tensors) = tensors_of(tiny_gpu(), dtype, &placed);
        let mut models = [
            Model::on(tiny_gpu(), &recipe, tensors),
            Model::typed(
                &recipe,
                &placed.iter().map(|placed| &placed.shape[..]).collect::<Vec<_>>(),
                dtype,
            ),
        ];
        models.iter_mut().for_each(|model| model.random_steps(0..3));
        assert!(models[0].snapshot() == models[1].snapshot());
        assert_eq!(models[0].statistics(), models[1].statistics());
        assert_eq!(models[0].statistics().applied_steps, 3);
        guarded.assert_guards_intact(tiny_gpu());
    });
}

#[test]
fn sums_over_a_tensor_are_right_when_it_spans_bindings() {
    let tensors = Layout::Unaligned
        .allocate(
            tiny_gpu(),
            &shapes(&[&[301, 67], &[3, 70, 40], &[20_001], &[40, 9, 3, 3]]),
            Dtype::F32,
        )
        .unwrap();
    for name in ["lamb", "lars", "adafactor"] {
        let recipe = Recipe::new(
            rules::by_name(name)
                .unwrap()
                .with_lr(if name == "lars" { 300.0 } else { 0.3 })
                .unwrap(),
        )
        .tuning(tiny_tiles());
        let errors =
            pollster::block_on(compare(tiny_gpu(), &recipe, &tensors, 3, |_, _, _| {})).unwrap();
        assert!(errors.by(Sample::worst).iter().all(|&error| error < 2e-5), "{name}: {errors:?}");
    }
}

#[test]
fn factored_state_is_right_for_millions_of_rows() {
    let tensors = Layout::Arena.allocate(gpu(), &shapes(&[&[4_500_000, 1]]), Dtype::F32).unwrap();
    let recipe = Recipe::new(rules::Adafactor { lr: 0.3, ..Default::default() });
    let errors = pollster::block_on(compare(gpu(), &recipe, &tensors, 1, |_, _, _| {})).unwrap();
    assert!(errors.by(Sample::worst).iter().all(|&error| error < 2e-5), "{errors:?}");
}

#[test]
fn small_tensors_in_buffers_of_their_own_share_dispatches() {
    let roomy =
        open(wgpu::Limits { max_storage_buffers_per_shader_stage: 16, ..Default::default() });
    let shapes = shapes(&[&[40usize, 25] as &[_]; 23]);
    let recipe = Recipe::new(rules::Lamb { lr: 0.3, ..Default::default() }).zero_grad(true);
    let mut in_an_arena =
        Model::on(gpu(), &recipe, Layout::Arena.allocate(gpu(), &shapes, Dtype::F32).unwrap());
    in_an_arena.random_steps(0..3);
    // Beside `prepare` and `norms`, the passes that measure, probe and update.
    for (gpu, dispatches) in [(gpu(), 2 + 6 + 2 * 12), (&roomy, 2 + 3 + 2 * 4)] {
        let mut model =
            Model::on(gpu, &recipe, Layout::Separate.allocate(gpu, &shapes, Dtype::F32).unwrap());
        model.random_steps(0..3);
        assert!(model.snapshot() == in_an_arena.snapshot());
        assert_eq!(model.optimizer.footprint().dispatches, dispatches);
    }
}

#[test]
fn a_dispatch_may_have_more_than_65535_workgroups() {
    let recipe = Recipe::new(Sgd { lr: 0.5, ..Sgd::default() })
        .skip_non_finite(false)
        .tuning(Tuning { tile_runs: 4, ..tiny_tiles() });
    let len = 70_001 * 16;
    let mut model = Model::of(&recipe, &vec![1.0; len], Dtype::F32);
    assert_eq!(model.step_with(&vec![1.0; len]), vec![0.5; len]);
    assert_eq!(model.optimizer.footprint().dispatches, 2);
}

fn footprint(recipe: &Recipe, shapes: &str, dtype: Dtype) -> (usize, f64, f64) {
    let tensors = Layout::Arena.allocate(gpu(), &shapes.parse().unwrap(), dtype).unwrap();
    let mut optimizer = wgpu_optim::Optimizer::new(gpu(), recipe, tensors).unwrap();
    optimizer.step(&mut gpu().encoder()).unwrap();
    let found = optimizer.footprint();
    (
        found.dispatches,
        (found.bytes_read + found.bytes_written) as f64 / found.params as f64,
        found.bytes_held as f64 / found.params as f64,
    )
}

#[test]
fn dispatches_and_bytes_do_not_grow_with_tensors_or_groups() {
    let adamw = Recipe::new(AdamW::default());
    let grouped = (0..1000).fold(adamw.clone(), |recipe, index| {
        recipe.group_of(
            &index.to_string(),
            [format!("tensor.{index}")],
            AdamW { lr: index.into(), ..AdamW::default() },
        )
    });
    assert_eq!(footprint(&grouped, "1000x1024", Dtype::F32).0, 3);
    for shapes in ["gpt2-mini", "1000x1024"] {
        let (dispatches, moved, held) = footprint(
            &adamw.clone().clip_norm(1.0).loss_scale(Default::default()),
            shapes,
            Dtype::F32,
        );
        assert!(
            (dispatches, moved) == (3, 32.0) && held <= 16.16,
            "{shapes}: {dispatches}, {moved}, {held}"
        );
    }
    for (preset, most_moved, most_held) in
        [(Preset::F32, 28.0, 16.08), (Preset::Compact, 10.5, 6.4), (Preset::Compact24, 12.5, 7.4)]
    {
        let (dispatches, moved, held) = footprint(
            &adamw.clone().skip_non_finite(false).storage(preset),
            "gpt2-mini",
            preset.dtype(),
        );
        assert!(
            (dispatches, moved) == (2, most_moved) && held <= most_held,
            "{preset:?}: {dispatches}, {moved}, {held}"
        );
    }
    for name in ["lamb", "lars", "adafactor", "muon"] {
        let [few, many] = ["2x48x80", "200x48x80"].map(|shapes| {
            footprint(&recipe_for(rules::by_name(name).unwrap()), shapes, Dtype::F32).0
        });
        assert!(
            few == many
                && (name == "muon"
                    || footprint(
                        &Recipe::new(rules::by_name(name).unwrap()),
                        "gpt2-mini",
                        Dtype::F32
                    )
                    .0 <= 12),
            "{name}"
        );
    }
}

#[test]
fn an_arena_spreads_over_buffers_and_stays_bindable() {
    let arena =
        Arena::new(tiny_gpu(), [("a", [5000]), ("b", [5001]), ("empty", [0]), ("large", [20_000])])
            .unwrap();
    assert_ne!(arena.values("a").unwrap().buffer, arena.values("b").unwrap().buffer);
    for tensor in arena.tensors() {
        assert!(
            tensor.values().offset.is_multiple_of(256)
                && tensor.values().buffer != tensor.grad().unwrap().buffer
        );
        assert_eq!(read(tiny_gpu(), tensor.values()), vec![0.0; tensor.shape()[0]]);
    }
}
