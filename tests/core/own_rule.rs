//! Rules that users write.

#[path = "../../examples/own_rule.rs"]
#[expect(dead_code, reason = "only the example's rule is used")]
mod example;

use crate::support::*;
use example::Signum;
use wgpu_optim::harness::gradient;
use wgpu_optim::reference::{self, Step, Twin};
use wgpu_optim::rules::{Definition, Rule};
use wgpu_optim::{Arena, DEFAULT_GROUP, Dtype, Error, Optimizer, Preset, Quantity, Recipe};

impl Twin for Signum {
    fn step(&self, step: &mut Step) {
        step.each(self.lr, ["momentum"], |p, g, lr, [m]| {
            *m = self.beta * *m + (1.0 - self.beta) * g;
            *p -= lr * m.signum();
        });
    }
}

fn recipe() -> Recipe {
    Recipe::new(Signum { lr: 0.01, beta: 0.9 }).clip_norm(1.0).ema(0.9)
}

#[test]
fn an_own_rule_agrees_with_its_own_twin() {
    let mut model = Model::new(&recipe(), &[&[501]]);
    let twin = reference::Optimizer::new(
        &recipe(),
        [reference::Tensor::new("t0", &[501], &model.values(0))],
    )
    .unwrap();
    assert_error(twin.clone().step(&[None]), &["signum", "with_twin"]);
    let mut twin = twin.with_twin::<Signum>();
    model.random_steps(0..5);
    (0..5)
        .for_each(|step| _ = twin.step(&[Some(&gradient(501, Dtype::F32, 0, step, 1.0))]).unwrap());
    model
        .values(0)
        .into_iter()
        .zip(&twin.tensors()[0].values)
        .for_each(|(found, expected)| assert_near(found, *expected, 1e-7));
}

#[test]
fn an_own_rule_gets_formats_and_checkpoints() {
    let [mut saved, mut resumed] =
        [(); 2].map(|()| Model::typed(&recipe().storage(Preset::Compact), &[&[501]], Dtype::Bf16));
    saved.optimizer.set_lr(DEFAULT_GROUP, 0.02).unwrap();
    saved.random_steps(0..2);
    resumed.load(&saved.checkpoint()).unwrap();
    saved.random_steps(2..4);
    resumed.random_steps(2..4);
    assert!(saved.snapshot() == resumed.snapshot() && resumed.state(0).step == 4);
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
struct Written {
    wgsl: String,
    reserved_state: bool,
}

impl Rule for Written {
    fn define(&self) -> Definition {
        Definition::new("mine", self.wgsl.clone(), 1.0)
            .state(if self.reserved_state { "step" } else { "trace" }, Quantity::Signed)
    }
}

fn build(wgsl: &str, reserved_state: bool) -> wgpu_optim::Result<Optimizer> {
    Optimizer::new(
        gpu(),
        &Recipe::new(Written { wgsl: wgsl.into(), reserved_state }),
        Arena::new(gpu(), [("w", [4])])?.tensors(),
    )
}

const HEAD: &str =
    "fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {";

#[test]
fn a_mistake_is_shown_at_its_line() {
    let mistakes = [
        (format!("{HEAD}\n let a = 1.0;\n return p - o.rate;\n}}"), ["mine.wgsl:3:", "rate"]),
        (format!("{HEAD}\n return p - lr * g\n}}"), ["mine.wgsl:3:", "expected `;`"]),
        (format!("{HEAD}\n\n\n return p.x;\n}}"), ["mine.wgsl:", "4 │ │  return p.x;"]),
        (
            "\n\nfn update(p: vec4f, g: vec4f) -> vec4f { return p; }".into(),
            ["mine.wgsl:3:", "declare it as"],
        ),
        (format!("{HEAD} return p; }}\nfn update_run() {{}}"), ["mine.wgsl:2:", "redefinition"]),
        (format!("{HEAD}\n return p;"), ["mine.wgsl:2:", "expected"]),
        (String::new(), ["lacks", "fn update("]),
    ];
    for (wgsl, named) in mistakes {
        assert!(matches!(assert_error(build(&wgsl, false), &named), Error::Shader { .. }));
    }
    assert_error(build(&format!("{HEAD} return p; }}"), true), &["`step`"]);
}

#[test]
fn wgsl_saved_on_windows_works() {
    let wgsl = format!("\u{feff}{HEAD}\r\n return p - lr * g;\r\n}} // no line end");
    let mut model =
        Model::of(&Recipe::new(Written { wgsl, reserved_state: false }), &[1.0], Dtype::F32);
    assert_eq!(model.step_with(&[3.0]), [-2.0]);
}
