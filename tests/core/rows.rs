//! Picked rows, column rates, and moving rows between steps.

use crate::support::*;
use wgpu_optim::harness::{Errors, Sample, gradient, starting_values};
use wgpu_optim::rules::{self, Adam, AdamW, Muon};
use wgpu_optim::{Dtype, Gpu, NEW_ROW, Preset, RESET_STATE, Recipe, Rows, Tensor, reference};

fn table(gpu: &Gpu, rows: usize, row_len: usize, dtype: Dtype) -> Tensor {
    let view = || gpu.zeros((rows * row_len) as u64, dtype).unwrap();
    Tensor::new("t0", &[rows, row_len], view(), view())
}

/// One table, on the GPU and in the reference.
struct Pair {
    model: Model,
    twin: reference::Optimizer,
}

impl Pair {
    fn new(gpu: &Gpu, recipe: &Recipe, tensor: Tensor, rates: Option<&[f32]>) -> Self {
        let model = Model::on(
            gpu,
            recipe,
            vec![rates.iter().fold(tensor, |tensor, rates| tensor.with_column_rates(rates))],
        );
        let mut twin = reference::Tensor::new("t0", model.tensors[0].shape(), &model.values(0));
        twin.column_rates = rates.map(|rates| rates.iter().map(|&rate| rate.into()).collect());
        Self { twin: reference::Optimizer::new(recipe, [twin]).unwrap(), model }
    }

    /// The gradients of rows that are not picked are NaN.
    fn step(&mut self, step: u32, picked: Option<Vec<bool>>) {
        let (view, row_len) =
            (self.model.tensors[0].grad().unwrap(), self.model.tensors[0].shape()[1]);
        let mut grad = gradient(view.len, view.dtype, 0, step, 1.0);
        grad.chunks_mut(row_len)
            .zip(picked.iter().flatten())
            .filter(|(_, picked)| !**picked)
            .for_each(|(row, _)| row.fill(f32::NAN));
        self.model.step_with(&grad);
        self.twin.tensors_mut()[0].picked_rows = picked;
        assert!(self.twin.step(&[Some(&grad)]).unwrap().applied);
    }

    #[track_caller]
    fn assert_agree(&self, preset: Preset) {
        let (mut errors, expected) = (Errors::default(), &self.twin.tensors()[0]);
        pollster::block_on(errors.add(
            &self.model.optimizer,
            expected,
            &vec![0.0; expected.values.len()],
        ))
        .unwrap();
        let (measure, tolerance): (fn(&Sample) -> f64, _) =
            if preset == Preset::F32 { (Sample::worst, 5e-6) } else { (Sample::typical, 0.05) };
        assert!(
            errors.by(measure).iter().all(|&error| error < tolerance),
            "{:?}: {errors:?}",
            expected.shape
        );
    }
}

#[test]
fn picked_rows_agree_with_the_reference_and_leave_the_rest_alone() {
    let f32_cases = [1, 3, 4, 59, 64].map(|row_len| ("adam", row_len, Preset::F32));
    let others = [
        ("lamb", 3, Preset::F32),
        ("adamw_schedule_free", 4, Preset::F32),
        ("adam", 6, Preset::Bf16),
        ("adam", 32, Preset::Compact24),
    ];
    for (case, (name, row_len, preset)) in f32_cases.into_iter().chain(others).enumerate() {
        let (gpu, rows, by_list) =
            (tiny_gpu(), if row_len < 8 { 2500 } else { 333 }, case % 2 == 1);
        let (gpu, tuning) = if row_len == 64 {
            (crate::support::gpu(), Default::default())
        } else {
            (gpu, tiny_tiles())
        };
        let (entries, count) =
            (words(gpu, &vec![0; if by_list { 2 * rows } else { rows }]), words(gpu, &[0]));
        let picks = if by_list {
            Rows::List { indices: entries.clone(), count: count.clone() }
        } else {
            Rows::Mask(entries.clone())
        };
        let recipe = Recipe::new(rules::by_name(name).unwrap().with_lr(0.05).unwrap())
            .clip_norm(2.0)
            .ema(0.5)
            .storage(preset)
            .tuning(tuning);
        let rates: Vec<_> = (0..row_len).map(|column| (1 + column % 3) as f32 / 2.0).collect();
        let mut pair = Pair::new(
            gpu,
            &recipe,
            table(gpu, rows, row_len, preset.dtype()).with_rows(picks),
            Some(&rates),
        );
        let mut random = fastrand::Rng::with_seed(case as u64);
        for (step, share) in (0..).zip([0.3, 0.02, 0.0, 1.0, 0.5]) {
            let picked: Vec<_> = (0..rows).map(|_| random.f64() < share).collect();
            let mut list: Vec<u32> =
                (0..).zip(&picked).filter_map(|(row, picked)| picked.then_some(row)).collect();
            list.extend_from_within(..list.len() / 2);
            list.extend([rows as u32, u32::MAX]);
            random.shuffle(&mut list);
            gpu.write_words(&count, &[list.len() as u32]).unwrap();
            // Past the count lies a row that must not be picked on that account.
            list.resize(2 * rows, 1);
            let mask: Vec<_> = picked.iter().map(|&picked| 7 * u32::from(picked)).collect();
            gpu.write_words(&entries, if by_list { &list } else { &mask }).unwrap();

            let unpicked = |model: &Model| {
                let arrays = [model.values(0)]
                    .into_iter()
                    .chain(model.state(0).values.into_values().filter(|state| state.len() > 1));
                arrays
                    .map(|array| {
                        bits(&array)
                            .chunks(row_len)
                            .zip(&picked)
                            .filter(|(_, picked)| !**picked)
                            .flat_map(|(row, _)| row.to_vec())
                            .collect()
                    })
                    .collect::<Vec<Vec<_>>>()
            };
            let before = unpicked(&pair.model);
            pair.step(step, Some(picked.clone()));
            assert!(step == 0 || unpicked(&pair.model) == before, "{name} with rows of {row_len}");
        }
        pair.assert_agree(preset);
    }
}

#[test]
fn a_count_past_the_list_means_all_of_it() {
    let rows = Rows::List { indices: words(gpu(), &[2]), count: words(gpu(), &[u32::MAX]) };
    let mut model = Model::on(
        gpu(),
        &Recipe::new(Adam::default()).zero_grad(true),
        vec![table(gpu(), 3, 1, Dtype::F32).with_rows(rows)],
    );
    let (before, after) = (model.values(0), model.step_with(&[1.0; 3]));
    assert!(before[..2] == after[..2] && after[2] < before[2]);
    assert_eq!(read(gpu(), model.tensors[0].grad().unwrap()), [1.0, 1.0, 0.0]);
}

#[test]
fn column_rates_work_for_dense_tensors_and_every_kind_of_rule() {
    for name in ["adamw", "rprop", "adafactor", "muon"] {
        let recipe = Recipe::new(rules::by_name(name).unwrap().with_lr(0.05).unwrap());
        let mut pair = Pair::new(
            gpu(),
            &recipe,
            table(gpu(), 900, 7, Dtype::F32),
            Some(&[1.0, 0.0, 0.05, 2.0, 1.0, 3.0, 0.5]),
        );
        let held = |pair: &Pair| pair.model.values(0).into_iter().skip(1).step_by(7);
        let before = held(&pair);
        (0..3).for_each(|step| pair.step(step, None));
        pair.assert_agree(Preset::F32);
        assert!(held(&pair).eq(before), "{name}");
    }
}

#[test]
fn state_follows_rows_that_are_pruned_copied_and_reset() {
    let cases = [
        ("adam", 59, Preset::F32),
        ("adamw_schedule_free", 3, Preset::F32),
        ("nadam", 1, Preset::F32),
        ("adam", 48, Preset::Compact24),
    ];
    for (case, (name, row_len, preset)) in cases.into_iter().enumerate() {
        let (gpu, dtype, in_place) = (tiny_gpu(), preset.dtype(), case % 2 == 1);
        let recipe = Recipe::new(rules::by_name(name).unwrap().with_lr(0.05).unwrap())
            .clip_norm(2.0)
            .ema(0.5)
            .storage(preset)
            .tuning(tiny_tiles());
        let roomy = table(gpu, 400, row_len, dtype);
        let first_rows = |rows: usize| {
            let [values, grad] = [roomy.values(), roomy.grad().unwrap()]
                .map(|view| view.slice(0..(rows * row_len) as u64));
            Tensor::new("t0", &[rows, row_len], values, grad)
        };
        let mut pair = Pair::new(gpu, &recipe, first_rows(300), None);
        (0..3).for_each(|step| pair.step(step, None));

        let survivors = (0..150).rev().map(|row| 2 * row);
        let sources: Vec<u32> = survivors
            .chain(0..100)
            .chain((0..100).map(|row| row | RESET_STATE))
            .chain([NEW_ROW, 300])
            .collect();
        let grown = if in_place {
            first_rows(sources.len())
        } else {
            table(gpu, sources.len(), row_len, dtype)
        };
        let new_values = starting_values(grown.values().len, dtype, 9);
        let new_rows = 350 * row_len..new_values.len();
        gpu.write(
            &grown.values().slice(new_rows.start as u64..new_rows.end as u64),
            &new_values[new_rows],
        )
        .unwrap();
        pair.model.optimizer.remap_rows(grown.clone(), &words(gpu, &sources)).unwrap();
        pair.model.tensors[0] = grown;
        pair.twin.remap_rows(0, &sources, &new_values).unwrap();
        pair.assert_agree(preset);
        (3..6).for_each(|step| pair.step(step, None));
        pair.assert_agree(preset);
    }
}

#[test]
fn a_table_can_be_emptied_and_refilled_with_its_rows_picked() {
    let masked = |rows| {
        table(gpu(), rows, 3, Dtype::F32).with_rows(Rows::Mask(words(gpu(), &vec![1; rows])))
    };
    let mut model = Model::on(
        gpu(),
        &Recipe::new(Adam { lr: 0.5, betas: (0.0, 0.0), ..Adam::default() }),
        vec![masked(4)],
    );
    for rows in [0, 2] {
        model.tensors[0] = masked(rows);
        model
            .optimizer
            .remap_rows(model.tensors[0].clone(), &words(gpu(), &vec![NEW_ROW; rows]))
            .unwrap();
        assert_eq!(model.step_with(&vec![1.0; 3 * rows]), vec![-0.5; 3 * rows]);
    }
}

#[test]
fn rows_that_cannot_be_kept_apart_are_refused() {
    let build = |recipe: &Recipe, row_len, dtype| {
        wgpu_optim::Optimizer::new(
            gpu(),
            recipe,
            [table(gpu(), 2, row_len, dtype).with_rows(Rows::Mask(words(gpu(), &[1, 0])))],
        )
    };
    assert_error(
        build(&Recipe::new(AdamW::default()).storage(Preset::State8), 59, Dtype::F32),
        &["rows of 59", "multiple of 16"],
    );
    assert_error(build(&Recipe::new(AdamW::default()), 3, Dtype::Bf16), &["multiple of 2"]);
    assert_error(build(&Recipe::new(Muon::default()), 4, Dtype::F32), &["mixes all rows"]);

    let mut model = Model::new(&Recipe::new(Adam::default()), &[&[2, 3]]);
    assert_error(
        model.optimizer.remap_rows(table(gpu(), 2, 4, Dtype::F32), &words(gpu(), &[0, 1])),
        &["first dimension"],
    );
    assert_error(
        model.optimizer.remap_rows(table(gpu(), 3, 3, Dtype::F32), &words(gpu(), &[0, 1])),
        &["row sources"],
    );
}

#[test]
fn the_latest_norms_outlive_a_remapping() {
    let mut model = Model::new(&Recipe::new(Adam::default()), &[&[2, 2], &[5]]);
    let norms = |model: &Model| model.optimizer.grad_norms().unwrap().wait().unwrap();
    model.set_grad(1, &[0.0, 3.0, 0.0, 0.0, 4.0]);
    model.step_with(&[1.0; 4]);
    for rows in [0, 9] {
        model.tensors[0] = table(gpu(), rows, 2, Dtype::F32);
        let sources = words(gpu(), &vec![0; rows]);
        model.optimizer.remap_rows(model.tensors[0].clone(), &sources).unwrap();
        assert!(norms(&model).into_values().eq([2.0, 5.0]));
    }
    model.step_with(&[0.0; 18]);
    assert!(norms(&model).into_values().eq([0.0, 5.0]));
}
