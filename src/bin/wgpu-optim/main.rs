//! The `wgpu-optim` command.

mod bench;
mod lbfgs;
mod replay;
mod validate;

use clap::{Parser, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

/// Validates and times wgpu-optim on this machine's GPU.
///
/// WGPU_BACKEND (vulkan, metal, dx12, gl) and WGPU_ADAPTER_NAME choose the adapter. The exit code is
/// 1 when a result misses, and 2 for any other error.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Checks every rule and stage against the f64 reference.
    Validate(validate::Arguments),
    /// Runs a recorded trace, and compares it with its expected values.
    Replay(replay::Arguments),
    /// Checks a step, then times it beside a kernel that only moves the same bytes.
    Bench(bench::Arguments),
    /// Prints the WGSL of an update kernel.
    Shader(bench::ShaderArguments),
    /// Prints the names and shapes that `bench --shapes` stands for, as JSON.
    Shapes { shapes: wgpu_optim::harness::Shapes },
}

/// A bar on the terminal, hidden when the output goes elsewhere.
fn progress(len: u64) -> anyhow::Result<ProgressBar> {
    let bar = ProgressBar::new(len)
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {msg}")?);
    bar.enable_steady_tick(Duration::from_millis(500));
    Ok(bar.with_finish(indicatif::ProgressFinish::AndClear))
}

/// Prints a line above `bar`.
fn print(bar: &ProgressBar, line: impl std::fmt::Display) -> std::io::Result<()> {
    bar.suspend(|| writeln!(std::io::stdout(), "{line}"))
}

/// Returns whether every result held.
async fn run(command: Command) -> anyhow::Result<bool> {
    match command {
        Command::Validate(arguments) => validate::run(arguments).await,
        Command::Replay(arguments) => replay::run(arguments).await,
        Command::Bench(arguments) => bench::run(arguments).await.map(|()| true),
        Command::Shapes { shapes } => {
            Ok(serde_json::to_writer(std::io::stdout(), &shapes.tensors).map(|()| true)?)
        }
        Command::Shader(arguments) => bench::print_shader(&arguments).map(|()| true),
    }
}

fn main() -> ExitCode {
    match pollster::block_on(run(Arguments::parse().command)) {
        Ok(held) => ExitCode::from(u8::from(!held)),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(
                if matches!(error.downcast_ref(), Some(wgpu_optim::Error::WrongResult { .. })) {
                    1
                } else {
                    2
                },
            )
        }
    }
}
