//! Mistakes get a typed error that names them, and change nothing.

use crate::support::*;
use wgpu::BufferUsages;
use wgpu_optim::rules::{Adagrad, Adam, AdamW, Muon, RmsProp, Rule, Sgd};
use wgpu_optim::*;

fn buffer(size: u64, usage: BufferUsages) -> wgpu::Buffer {
    gpu().device().create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

fn vector(name: &str, len: usize) -> Tensor {
    let view = || gpu().zeros(len as u64, Dtype::F32).unwrap();
    Tensor::new(name, &[len], view(), view())
}

fn build(recipe: &Recipe) -> Result<Optimizer> {
    Optimizer::new(gpu(), recipe, [vector("w", 4)])
}

fn build_on(tensors: impl IntoIterator<Item = Tensor>) -> Result<Optimizer> {
    Optimizer::new(gpu(), &Recipe::new(Sgd::default()), tensors)
}

#[test]
fn bad_options_are_named() {
    let (adam, sgd) = (Adam::default(), Sgd::default());
    let rules: [(Box<dyn Rule>, &str); 8] = [
        (Adam { lr: -1.0, ..adam }.into(), "`lr`"),
        (Adam { lr: f64::NAN, ..adam }.into(), "`lr`"),
        (Adam { lr: 1e39, ..adam }.into(), "`lr`"),
        (Adam { betas: (1.0, 0.9), ..adam }.into(), "`beta1`"),
        (Adam { betas: (0.9, -0.1), ..adam }.into(), "`beta2`"),
        (Adam { eps: -1e-8, ..adam }.into(), "`eps`"),
        (Sgd { nesterov: true, ..sgd }.into(), "`nesterov`"),
        (Sgd { weight_decay: f64::INFINITY, ..sgd }.into(), "`weight_decay`"),
    ];
    for (rule, option) in rules {
        let error = assert_error(
            build(&Recipe::new(sgd).group("odd", |_, _| true, rule)),
            &[option, "\"odd\""],
        );
        assert!(matches!(error, Error::InvalidOption { .. }));
    }
    let recipe = || Recipe::new(sgd);
    let recipes = [
        (recipe().clip_norm(0.0), "clip_norm"),
        (recipe().clip_value(f64::NAN), "clip_value"),
        (recipe().ema(1.0), "ema"),
        (recipe().max_skips_in_a_row(0), "max_skips_in_a_row"),
        (recipe().loss_scale(LossScale::fixed(0.0)), "init_scale"),
        (recipe().loss_scale(LossScale::default()).skip_non_finite(false), "loss_scale"),
        (recipe().schedule(Schedule::cosine(10, -1.0)), "`end`"),
        (recipe().schedule(Schedule::constant().then(Schedule::warmup(1))), "never ends"),
        (recipe().group_storage("absent", Preset::Bf16), "\"absent\""),
        (recipe().group_of("a", ["v"], sgd), "\"v\""),
        (recipe().group_of("a", ["w"], sgd).group_of("b", ["w"], sgd), "two groups"),
        (
            recipe().group_of("a", ["w"], sgd).group("a", |_, _| false, sgd),
            "two groups are named \"a\"",
        ),
        (Recipe::new(Muon::default()), "for matrices"),
        (Recipe::new(Adagrad::default()).storage(Preset::State8), "`sum` in 8 bits"),
        (
            Recipe::new(RmsProp { centered: true, ..Default::default() }).storage(Preset::Bf16),
            "`grad_avg` in bf16",
        ),
    ];
    for (recipe, named) in recipes {
        assert_error(build(&recipe), &[named]);
    }
}

#[test]
fn bad_views_are_named() {
    let shared = buffer(64, BufferUsages::STORAGE);
    let at = |offset, len| View::new(&shared, offset, len);
    let tensor = |values, grad: View| Tensor::new("w", &[4], values, grad);
    let error = |tensors: Vec<Tensor>| assert_error(build_on(tensors), &["\"w\""]);
    assert!(matches!(error(vec![vector("w", 1), vector("w", 2)]), Error::DuplicateName { .. }));
    assert!(matches!(error(vec![tensor(at(0, 4), at(12, 4))]), Error::Overlap { .. }));
    assert!(matches!(
        error(vec![tensor(at(0, 4), at(16, 4)), Tensor::new("v", &[1], at(28, 1), None)]),
        Error::Overlap { .. }
    ));
    assert!(matches!(
        error(vec![tensor(at(0, 4), at(16, 4)).with_destination(at(0, 4))]),
        Error::Overlap { .. }
    ));
    assert!(matches!(
        error(vec![tensor(at(0, 4), at(52, 4))]),
        Error::OutOfBounds { end: 68, size: 64, .. }
    ));
    assert!(matches!(
        error(vec![tensor(at(0, 4), at(u64::MAX - 3, 4))]),
        Error::OutOfBounds { .. }
    ));
    assert!(matches!(
        error(vec![tensor(at(2, 4), at(32, 4))]),
        Error::Misaligned { offset: 2, .. }
    ));
    assert!(matches!(
        error(vec![tensor(at(0, 4), at(16, 5))]),
        Error::LengthMismatch { expected: 4, found: 5, .. }
    ));
    assert!(matches!(
        error(vec![Tensor::new("w", &[usize::MAX, 4], at(0, 4), None)]),
        Error::LengthMismatch { .. }
    ));
    assert!(matches!(
        error(vec![tensor(at(0, 4), View::whole(&buffer(16, BufferUsages::COPY_DST)))]),
        Error::MissingUsage { .. }
    ));
    assert!(matches!(
        error(vec![tensor(at(0, 4), at(16, 4)).with_copy(at(32, 4))]),
        Error::Unsupported { .. }
    ));
    assert!(matches!(
        error(vec![tensor(at(0, 4), at(16, 4)).with_column_rates(&[1.0, 1.0])]),
        Error::LengthMismatch { .. }
    ));
    assert!(matches!(
        error(vec![tensor(at(0, 4), at(16, 4)).with_rows(Rows::Mask(at(32, 3)))]),
        Error::LengthMismatch { .. }
    ));
    assert_error(build_on([]), &["at least one"]);
    assert_error(gpu().read(&at(0, 4)), &["COPY_SRC"]);
    assert_error(gpu().write(vector("w", 4).values(), &[1.0]), &["found 1", "4 are needed"]);
}

#[test]
fn what_is_too_large_is_refused() {
    let too_large = assert_error(
        Arena::new(gpu(), [("small", [1, 1]), ("huge", [1 << 20, 1 << 20])]),
        &["\"huge\"", "max_buffer_size"],
    );
    assert!(matches!(too_large, Error::Limit { .. }));
    assert_error(Arena::new(gpu(), [("uncountable", [usize::MAX; 2])]), &["\"uncountable\""]);
    assert_error(build_on(std::iter::repeat(vector("w", 0))), &["number of tensors", "131072"]);
    assert_error(
        Optimizer::new(
            tiny_gpu(),
            &Recipe::new(Sgd::default()),
            Arena::new(tiny_gpu(), [("w", [9000])]).unwrap().tensors(),
        ),
        &["\"w\"", "larger bindings"],
    );
}

#[test]
fn a_destroyed_buffer_is_an_error() {
    let tensor = vector("w", 4);
    tensor.values().buffer.destroy();
    assert!(matches!(assert_error(build_on([tensor]), &["destroyed"]), Error::Wgpu(_)));
}

#[test]
fn a_refused_edit_changes_nothing() {
    let recipe = Recipe::new(AdamW::default()).group_of("sgd", ["t1"], Sgd::default());
    let [mut plain, mut edited] = [(); 2].map(|()| Model::new(&recipe, &[&[4], &[4]]));
    let (optimizer, [first, second]) =
        (&mut edited.optimizer, [0, 1].map(|index| edited.tensors[index].clone()));
    assert_error(optimizer.set_lr(DEFAULT_GROUP, -1.0), &["`lr`"]);
    assert_error(optimizer.set_lr(DEFAULT_GROUP, f64::NAN), &["`lr`"]);
    assert_error(optimizer.set_lr("other", 1.0), &["\"other\"", "default, sgd"]);
    assert_error(optimizer.set_lr_factor(-1.0), &["lr_factor"]);
    assert_error(
        optimizer.edit_rule(DEFAULT_GROUP, |rule: &mut AdamW| rule.amsgrad = true),
        &["`amsgrad`"],
    );
    assert_error(optimizer.edit_rule(DEFAULT_GROUP, |rule: &mut Sgd| rule.lr = 1.0), &["adamw"]);
    assert_error(
        optimizer.edit_stages(|stages| stages.clip_norm = Some(1.0)),
        &["turned on or off"],
    );
    assert_error(optimizer.set_frozen("t2", true), &["\"t2\"", "t0, t1"]);
    assert_error(optimizer.rebind([vector("t1", 4), vector("t0", 5)]), &["\"t0\"", "shape"]);
    assert_error(
        optimizer.rebind([
            vector("t1", 4),
            first.with_grad(second.values().clone().with_dtype(Dtype::F16)),
        ]),
        &["\"t0\"", "type"],
    );
    assert_error(
        optimizer.rebind([vector("t0", 4).with_grad(second.values().clone())]),
        &["overlap"],
    );
    assert_error(optimizer.step_accumulated(&mut gpu().encoder(), 0), &["micro_batches"]);
    assert_error(optimizer.use_weights(&mut gpu().encoder(), Weights::Average), &["ema"]);
    plain.random_steps(0..2);
    edited.random_steps(0..2);
    assert_eq!(plain.snapshot(), edited.snapshot());
}

#[test]
fn a_bad_factor_from_a_schedule_stops_the_step() {
    let mut model = Model::new(
        &Recipe::new(Sgd::default())
            .schedule(Schedule::from_fn(|step| if step == 0 { 1.0 } else { f64::NAN })),
        &[&[4]],
    );
    model.random_steps(0..1);
    assert_error(model.try_step(), &["NaN at step 1"]);
    assert_eq!(model.state(0).step, 1);
}
