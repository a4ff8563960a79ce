//! Times Burn's optimizers and the fused one through Burn's API, in turn, on one adapter.

use burn::module::{Param, ParamId};
use burn::optim::grad_clipping::GradientClippingConfig;
use burn::optim::momentum::MomentumConfig;
use burn::optim::{self, GradientsParams, ModuleOptimizer};
use burn::prelude::*;
use burn::tensor::wgpu::{WgpuSetup, wgpu};
use clap::{Parser, ValueEnum};
use std::time::{Duration, Instant};
use wgpu_optim::harness::{Shapes, gradient, starting_values};
use wgpu_optim::{Dtype, Gpu};
use wgpu_optim_burn::{FusedOptimizer, Preset, Recipe, rules};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const LR: f64 = 1e-3;
const CLIP_NORM: f32 = 1.0;
/// Steps before the timed ones, in which kernels compile and memory pools settle.
const WARM_STEPS: usize = 4;
const FEWEST_ROUNDS: usize = 5;
/// Burn's AdamW fuses badly where a shader may bind 40 buffers or more.
const FEW_BINDINGS: u32 = 32;

/// Times Burn's optimizer and the fused one through Burn's API, in turn, on one adapter.
#[derive(Parser)]
struct Arguments {
    /// Shapes, as for `wgpu-optim bench`. A `+clip` at the end adds clipping by norm.
    #[arg(default_values = ["16777216", "gpt2-mini", "1000x1024", "gpt2-mini+clip"])]
    cases: Vec<String>,
    /// The rules to time.
    #[arg(long, value_enum, value_delimiter = ',', default_value = "adamw")]
    rule: Vec<Pair>,
    /// Keeps our state in 8 bits. Burn's stays f32.
    #[arg(long)]
    state8: bool,
    /// Holds a clone of the model during each step, as Burn's `Learner` does.
    #[arg(long)]
    hold: bool,
    /// Seconds of timed steps for each row.
    #[arg(long, default_value_t = 4)]
    seconds: u64,
    /// The values of Burn's `tasks_max` to try. A row gives Burn's fastest.
    #[arg(long, value_delimiter = ',', default_value = "32,256")]
    tasks: Vec<usize>,
    /// Prints one JSON object for each row.
    #[arg(long)]
    json: bool,
}

/// A rule that both libraries have.
#[derive(Clone, Copy, Debug, ValueEnum)]
enum Pair {
    Adamw,
    Momentum,
    Rmsprop,
    Adagrad,
    Lion,
    Lamb,
}

impl Pair {
    /// Burn's defaults, and our options that match them.
    fn optimizers(self) -> (ModuleOptimizer, Recipe) {
        let eps = 1e-5;
        match self {
            Self::Adamw => (
                optim::AdamWConfig::new().init(),
                Recipe::new(rules::AdamW { eps, weight_decay: 1e-4, ..Default::default() }),
            ),
            Self::Momentum => (
                optim::SgdConfig::new().with_momentum(Some(MomentumConfig::new())).init(),
                Recipe::new(rules::Sgd { momentum: 0.9, dampening: 0.1, ..Default::default() }),
            ),
            Self::Rmsprop => (
                optim::RmsPropConfig::new().init(),
                Recipe::new(rules::RmsProp { eps, momentum: 0.9, ..Default::default() }),
            ),
            Self::Adagrad => (
                optim::AdaGradConfig::new().init(),
                Recipe::new(rules::Adagrad { eps, ..Default::default() }),
            ),
            Self::Lion => (optim::LionConfig::new().init(), Recipe::new(rules::Lion::default())),
            Self::Lamb => (
                optim::LambConfig::new().init(),
                Recipe::new(rules::Lamb { eps: 1e-6, weight_decay: 0.0, ..Default::default() }),
            ),
        }
    }
}

/// Every rule here treats a tensor as a flat list, so the model keeps only the lengths.
type Model = Vec<Param<Tensor<1>>>;
type Step = dyn FnMut(Model, GradientsParams) -> Result<Model>;

/// One optimizer with a model of its own.
struct Contender {
    device: Device,
    model: Model,
    grads: Vec<(ParamId, Tensor<1>)>,
    step: Box<Step>,
    holds: bool,
    /// Building the optimizer and its first step.
    first_ms: f64,
    times: Vec<f64>,
}

impl Contender {
    fn new(
        device: &Device,
        shapes: &Shapes,
        holds: bool,
        build: impl FnOnce(&Model) -> Result<Box<Step>>,
    ) -> Result<Self> {
        let (mut model, mut grads) = (Vec::new(), Vec::new());
        for (seed, (_, shape)) in (0..).zip(&shapes.tensors) {
            let len = shape.iter().product::<usize>();
            let values = TensorData::new(starting_values(len as u64, Dtype::F32, seed), [len]);
            let grad = TensorData::new(gradient(len as u64, Dtype::F32, seed, 0, 1.0), [len]);
            let param = Param::from_data(values, &device.clone().autodiff());
            grads.push((param.id, Tensor::from_data(grad, device)));
            model.push(param);
        }
        device.sync()?;
        let began = Instant::now();
        let step = build(&model)?;
        let (device, first_ms) = (device.clone(), milliseconds(began));
        let mut contender = Self { device, model, grads, step, holds, first_ms, times: Vec::new() };
        contender.first_ms += contender.time_step()?;
        for _ in 1..WARM_STEPS {
            contender.time_step()?;
        }
        Ok(contender)
    }

    /// From the call until the GPU is done. The gradients are ready before it.
    fn time_step(&mut self) -> Result<f64> {
        let mut grads = GradientsParams::new();
        self.grads.iter().for_each(|(id, grad)| grads.register(*id, grad.clone()));
        let began = Instant::now();
        let model = if self.holds { self.model.clone() } else { std::mem::take(&mut self.model) };
        self.model = (self.step)(model, grads)?;
        self.device.sync()?;
        Ok(milliseconds(began))
    }

    fn median_ms(&self) -> f64 {
        let mut times = self.times.clone();
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    }

    /// How far the last tensor has moved since it was made.
    fn movement(&self) -> Result<Vec<f32>> {
        let seed = self.model.len() - 1;
        let values: Vec<f32> = self.model[seed].val().into_data().try_into_vec()?;
        let start = starting_values(values.len() as u64, Dtype::F32, seed as _);
        Ok(values.iter().zip(start).map(|(value, start)| value - start).collect())
    }
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

/// The norm of the difference, over that of `expected`.
fn distance(found: &[f32], expected: &[f32]) -> f64 {
    let square = |value: f32| f64::from(value).powi(2);
    let difference: f64 = found.iter().zip(expected).map(|(a, b)| square(a - b)).sum();
    (difference / expected.iter().map(|&value| square(value)).sum::<f64>()).sqrt()
}

/// A Burn device on the adapter of `like`. Each has its own kernels and memory pools.
fn open(like: &WgpuSetup, bindings: u32, tasks: usize) -> Result<(Device, WgpuSetup)> {
    let limits = like.device.limits();
    let (device, queue) =
        pollster::block_on(like.adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: like.device.features() - wgpu::Features::all_experimental_mask(),
            required_limits: wgpu::Limits {
                max_storage_buffers_per_shader_stage: bindings,
                ..limits
            },
            ..Default::default()
        }))?;
    let setup = WgpuSetup { device, queue, ..like.clone() };
    Ok((Device::wgpu_options().setup(setup.clone()).tasks_max(tasks).init()?, setup))
}

struct Bench {
    arguments: Arguments,
    /// Burn's device with its default settings, which ours runs on.
    device: Device,
    setup: WgpuSetup,
    /// The devices that Burn's optimizer is tried on, each with its settings in words.
    settings: Vec<(String, Device)>,
}

impl Bench {
    fn new(arguments: Arguments) -> Result<Self> {
        let (device, setup) = Device::wgpu_options().init_with_setup()?;
        let most = setup.device.limits().max_storage_buffers_per_shader_stage;
        let mut settings = Vec::new();
        for bindings in std::collections::BTreeSet::from([most, most.min(FEW_BINDINGS)]) {
            for &tasks in &arguments.tasks {
                let name = format!("{bindings} bindings, tasks_max {tasks}");
                settings.push((name, open(&setup, bindings, tasks)?.0));
            }
        }
        Ok(Self { arguments, device, setup, settings })
    }

    fn row(&self, case: &str, pair: Pair) -> Result<serde_json::Value> {
        let (shapes, clip) = case.strip_suffix("+clip").map_or((case, false), |rest| (rest, true));
        let shapes: Shapes = shapes.parse()?;
        let preset = if self.arguments.state8 { Preset::State8 } else { Preset::F32 };
        let (mut theirs, mut recipe) = pair.optimizers();
        if clip {
            theirs = theirs.with_grad_clipping(GradientClippingConfig::Norm(CLIP_NORM).init());
            recipe = recipe.clip_norm(CLIP_NORM.into());
        }

        let mut contenders = Vec::new();
        for check in [false, true] {
            let recipe = recipe.clone().storage(preset).skip_non_finite(check);
            contenders.push(Contender::new(&self.device, &shapes, self.arguments.hold, |model| {
                let mut ours = FusedOptimizer::new(&self.setup, &recipe, model)?;
                Ok(Box::new(move |model, grads| Ok(ours.step(LR, model, grads)?)))
            })?);
        }
        for (_, device) in &self.settings {
            let mut theirs = theirs.clone();
            contenders.push(Contender::new(device, &shapes, self.arguments.hold, |_| {
                Ok(Box::new(move |model, grads| Ok(theirs.step(LR, model, grads))))
            })?);
        }
        // Burn clips each tensor by its own norm, and 8 bits add noise, so those results differ.
        let error = distance(&contenders[0].movement()?, &contenders[2].movement()?);
        if !(error < 1e-2 || (error.is_finite() && (clip || self.arguments.state8))) {
            return Err(format!("on {case}, our steps miss Burn's by {error:.1e}").into());
        }

        let (began, budget) = (Instant::now(), Duration::from_secs(self.arguments.seconds));
        while contenders[0].times.len() < FEWEST_ROUNDS || began.elapsed() < budget {
            for contender in &mut contenders {
                let time = contender.time_step()?;
                contender.times.push(time);
            }
        }
        let [ours, checked, theirs @ ..] = &contenders[..] else { unreachable!("two are ours") };
        let fastest = theirs.iter().zip(&self.settings);
        let fastest = fastest.min_by(|a, b| a.0.median_ms().total_cmp(&b.0.median_ms()));
        let (burn, (setting, _)) = fastest.expect("--tasks has a value");
        Ok(serde_json::json!({
            "adapter": Gpu::new(&self.setup.device, &self.setup.queue).describe(),
            "case": case,
            "rule": format!("{pair:?}").to_lowercase(),
            "formats": preset.name(),
            "hold": self.arguments.hold,
            "params": shapes.params(),
            "tensors": shapes.tensors.len(),
            "burn_setting": setting,
            "burn_ms": burn.median_ms(),
            "ours_ms": ours.median_ms(),
            "checked_ms": checked.median_ms(),
            "speedup": burn.median_ms() / ours.median_ms(),
            "checked_speedup": burn.median_ms() / checked.median_ms(),
            "burn_first_ms": theirs[0].first_ms,
            "ours_first_ms": ours.first_ms,
            "error": error,
        }))
    }

    /// Gives back the memory of a finished row.
    fn clean(&self) -> Result<()> {
        for device in self.settings.iter().map(|(_, device)| device).chain([&self.device]) {
            device.sync()?;
            device.memory_cleanup();
        }
        Ok(())
    }
}

fn run() -> Result<()> {
    const COLUMNS: [&str; 7] = [
        "burn_ms",
        "ours_ms",
        "checked_ms",
        "speedup",
        "checked_speedup",
        "burn_first_ms",
        "ours_first_ms",
    ];
    let bench = Bench::new(Arguments::parse())?;
    let Arguments { cases, rule, json, .. } = &bench.arguments;
    let line = |label: &str, cells: [String; 7], note: &str| {
        let cells = cells.iter().zip(COLUMNS).map(|(cell, key)| format!("{cell:>0$}", key.len()));
        println!("{label:<24}  {}  {note}", cells.collect::<Vec<_>>().join("  "));
    };
    if !json {
        println!("{}", Gpu::new(&bench.setup.device, &bench.setup.queue).describe());
        line("", COLUMNS.map(String::from), "burn_setting");
    }
    let mut logs = Vec::new();
    for (&pair, case) in rule.iter().flat_map(|pair| cases.iter().map(move |case| (pair, case))) {
        let row = bench.row(case, pair)?;
        bench.clean()?;
        let figures = COLUMNS.map(|key| row[key].as_f64().unwrap_or(f64::NAN));
        let text = |key| row[key].as_str().unwrap_or_default();
        logs.push([figures[3].ln(), figures[4].ln()]);
        if *json {
            println!("{row}");
        } else {
            let label = format!("{} {case}", text("rule"));
            line(&label, figures.map(|figure| format!("{figure:.2}")), text("burn_setting"));
        }
    }
    if !json {
        let mean =
            |at: usize| (logs.iter().map(|log| log[at]).sum::<f64>() / logs.len() as f64).exp();
        println!(
            "geometric mean: {:.2} times Burn's speed, {:.2} with the check",
            mean(0),
            mean(1)
        );
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            std::process::ExitCode::FAILURE
        },
        |()| std::process::ExitCode::SUCCESS,
    )
}
