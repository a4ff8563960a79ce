//! Fits softmax regression on the digits with each of Newton's methods and with Adam, and plots
//! loss against time. The problem is in `softmax.rs` and `softmax.wgsl`.

#[path = "../common/mod.rs"]
mod common;
mod shader;
mod softmax;

use anyhow::{Context, Result};
use clap::Parser;
use common::digits::Digits;
use common::plot::{Curve, Plot};
use common::progress::Progress;
use softmax::{MINIMUM, Softmax, WEIGHTS};
use std::ops::ControlFlow;
use std::time::Instant;
use wgpu_optim::newton::{Lbfgs, Method, Newton, NewtonCg, Problem, Solver, Stopping};
use wgpu_optim::rules::Adam;
use wgpu_optim::{Gpu, Optimizer, Recipe};

const ADAM_STEPS: u32 = 400;
const ADAM_STEPS_A_READING: u32 = 10;

/// Fits softmax regression on 1,797 handwritten digits with Newton's methods and with Adam.
#[derive(Parser)]
struct Arguments {
    /// Where the plot goes.
    #[arg(long, value_name = "FILE", default_value = "newton.svg")]
    plot: std::path::PathBuf,
}

/// The loss over time, in seconds, and how the run ended.
struct Run {
    losses: Vec<(f64, f64)>,
    ending: String,
}

fn solve(gpu: &Gpu, model: &Softmax, problem: Problem<'_>, method: Method) -> Result<Run> {
    let mut solver = Solver::new(gpu, problem, method)?;
    // Drivers compile a kernel at its first use, which is kept off the clock.
    let warm_up = Stopping { max_iterations: 2, ..Stopping::default() };
    let _ = solver.run_blocking(warm_up, |_| ControlFlow::Continue(()))?;
    gpu.write(model.weights.values(), &[0.0; WEIGHTS])?;

    let (began, mut losses) = (Instant::now(), Vec::new());
    let report = solver.run_blocking(Stopping::default(), |progress| {
        losses.push((began.elapsed().as_secs_f64(), progress.loss));
        ControlFlow::Continue(())
    })?;
    Ok(Run {
        losses,
        ending: format!("{} iterations: {}", report.progress.iterations, report.stop),
    })
}

fn adam(gpu: &Gpu, model: &Softmax, steps: u32) -> Result<Run> {
    let recipe = Recipe::new(Adam { lr: 0.1, ..Adam::default() });
    let mut optimizer = Optimizer::new(gpu, &recipe, [model.weights.clone()])?;
    let evaluate = shader::recorder(&model.evaluate);
    gpu.write(model.weights.values(), &[0.0; WEIGHTS])?;

    let (began, mut losses) = (Instant::now(), Vec::new());
    for step in 0..=steps {
        let mut encoder = gpu.encoder();
        if step > 0 {
            optimizer.step(&mut encoder)?;
        }
        evaluate(&mut encoder);
        gpu.submit(encoder)?;
        if step.is_multiple_of(ADAM_STEPS_A_READING) {
            let loss = gpu.read(&model.loss)?.wait()?[0];
            losses.push((began.elapsed().as_secs_f64(), loss.into()));
        }
    }
    Ok(Run { losses, ending: format!("{steps} steps") })
}

fn main() -> Result<()> {
    let Arguments { plot: path } = Arguments::parse();
    let gpu = Gpu::open_blocking()?;
    let Digits { training, held_out } = Digits::load();
    let digits = training.iter().chain(&held_out).map(|digit| (&digit.pixels[..], digit.label));
    let model = Softmax::new(&gpu, digits)?;
    let methods: [(_, _, Method); 4] = [
        ("Newton", model.second_order(), Newton::default().into()),
        ("Newton-CG", model.second_order(), NewtonCg::default().into()),
        ("Newton-CG, differences", model.first_order(), NewtonCg::default().into()),
        ("L-BFGS", model.first_order(), Lbfgs::default().into()),
    ];

    let (progress, mut curves) = (Progress::new(methods.len() as u64 + 1)?, Vec::new());
    progress.print(format_args!("adapter: {}\n{:<24}{MINIMUM:.8}", gpu.describe(), "minimum"))?;
    let mut show = |name: &str, Run { losses, ending }| {
        // An f32 loss cannot show a smaller excess than its own rounding.
        let excess = |loss: f64| (loss - MINIMUM).max(MINIMUM * f64::from(f32::EPSILON));
        let points = losses.iter().map(|&(time, loss)| (time, excess(loss))).collect();
        curves.push(Curve { label: name.into(), points });
        let (time, loss) = losses[losses.len() - 1];
        progress.advance(1);
        progress.print(format_args!("{name:<24}{loss:.8}{time:>8.3} s  {ending}"))
    };
    for (name, problem, method) in methods {
        gpu.write(model.weights.values(), &[0.0; WEIGHTS])?;
        show(name, solve(&gpu, &model, problem, method)?)?;
    }
    // The first run warms up.
    adam(&gpu, &model, ADAM_STEPS_A_READING)?;
    show("Adam", adam(&gpu, &model, ADAM_STEPS)?)?;

    let title = "Softmax regression on the digits";
    let svg = Plot { title, x_label: "seconds", y_label: "loss above the minimum" }.svg(&curves);
    std::fs::write(&path, svg).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(progress.print(format_args!("wrote {}", path.display()))?)
}
