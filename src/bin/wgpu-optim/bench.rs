use crate::{print, progress};
use std::io::Write;
use std::time::{Duration, Instant};
use wgpu_optim::harness::{Bench, Layout, Picking, Report, Shapes, Workload};
use wgpu_optim::{Contents, Error, Gpu, Preset, Tuning, rules};

/// What is compiled into a step.
#[derive(clap::Args)]
struct Step {
    /// f32, state8, bf16, compact or compact24.
    #[arg(long, default_value = "f32")]
    formats: Preset,
    /// The rule alone, without the check for non-finite gradients.
    #[arg(long)]
    bare: bool,
    /// Unscale the gradients by this factor.
    #[arg(long, value_name = "X")]
    loss_scale: Option<f64>,
    /// Clip the gradients to this global norm.
    #[arg(long, value_name = "X")]
    clip_norm: Option<f64>,
    /// Keep a moving average of the weights, with this decay.
    #[arg(long, value_name = "X")]
    ema: Option<f64>,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this rule. Without it, every rule.
    #[arg(long, value_name = "R")]
    rule: Option<String>,
    /// N, COUNTxN, COUNTxROWSxCOLUMNS, gpt2, gpt2-mini, bert-base, resnet50, crumbs or awkward.
    #[arg(long, value_name = "S", default_value = "gpt2-mini")]
    shapes: Shapes,
    #[command(flatten)]
    step: Step,
    /// Where the tensors lie.
    #[arg(long, value_enum, default_value_t)]
    layout: Layout,
    /// Give each tensor a group of its own.
    #[arg(long)]
    group_per_tensor: bool,
    /// Give every tensor its views anew before each step.
    #[arg(long)]
    rebind: bool,
    /// Update only a share of the rows: mask:0.1 or list:0.01.
    #[arg(long, value_name = "KIND:SHARE")]
    rows: Option<Picking>,
    /// Also time saving a checkpoint to this new file and loading it. The file is removed.
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<std::path::PathBuf>,
    /// Try every workgroup size, tile length, run length and state layout.
    #[arg(long, requires = "rule")]
    sweep: bool,
    /// Time an iteration of L-BFGS on this even number of unknowns, in place of the rules.
    #[arg(long, value_name = "N", conflicts_with_all = [
        "rule", "shapes", "Step", "layout", "group_per_tensor", "rebind", "rows", "checkpoint",
    ])]
    lbfgs: Option<usize>,
    /// The length of its history.
    #[arg(long, requires = "lbfgs", conflicts_with_all = ["rule", "shapes"], default_value_t = 10)]
    pairs: u32,
    /// How long to time each row for.
    #[arg(long, default_value = "2", value_parser = parse_seconds)]
    seconds: Duration,
    /// Print one JSON object for each row, one to a line.
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ShaderArguments {
    /// The rule.
    #[arg(long, value_name = "R")]
    rule: String,
    #[command(flatten)]
    step: Step,
    /// Print the pass that measures the gradients instead.
    #[arg(long)]
    measure: bool,
}

fn parse_seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Step {
    fn workload(&self, rule: &str, shapes: Shapes) -> wgpu_optim::Result<Workload> {
        let Self { formats: preset, bare, loss_scale, clip_norm, ema } = *self;
        Ok(Workload { preset, bare, loss_scale, clip_norm, ema, ..Workload::new(rule, shapes)? })
    }
}

pub fn print_shader(arguments: &ShaderArguments) -> anyhow::Result<()> {
    let workload = arguments.step.workload(&arguments.rule, "1".parse()?)?;
    Ok(std::io::stdout().write_all(workload.shader(arguments.measure)?.as_bytes())?)
}

fn tunings(preset: Preset) -> Vec<Tuning> {
    let mut all = Vec::new();
    // The smaller formats have runs of 8 or 16 in any case.
    let longer_runs = (preset == Preset::F32).then_some((8, false));
    for (run_len, interleave_state) in [(4, false), (4, true)].into_iter().chain(longer_runs) {
        for workgroup_size in [64, 128, 256] {
            all.extend([256, 1024, 4096].map(|tile_runs| Tuning {
                workgroup_size,
                tile_runs,
                run_len,
                interleave_state,
            }));
        }
    }
    all
}

fn row(report: &Report, sweep: bool) -> String {
    let Report {
        step_ms, floor_ms, bytes_per_param, memory_per_param, dispatches, record_us, ..
    } = report;
    let Tuning { workgroup_size, tile_runs, run_len, interleave_state } = report.tuning;
    let layout = if interleave_state { "tiled" } else { "planar" };
    let name = if sweep {
        format!("{workgroup_size} {tile_runs} {run_len} {layout}")
    } else {
        report.rule.clone()
    };
    let (ratio, speed) =
        (step_ms / floor_ms, bytes_per_param * report.params as f64 / step_ms / 1e6);
    let gflops = report.gflops.map_or(String::new(), |gflops| format!("  {gflops:.1} GFLOP/s"));
    format!(
        "{name:<22}{step_ms:>10.3}{floor_ms:>10.3}{ratio:>8.2}{speed:>8.1}{bytes_per_param:>8.2}{memory_per_param:>8.2}{dispatches:>12}{record_us:>11.1}{gflops}"
    )
}

/// Milliseconds to save and to load.
fn time_checkpoint(
    gpu: &Gpu,
    bench: &mut Bench,
    path: &std::path::Path,
) -> anyhow::Result<[f64; 2]> {
    anyhow::ensure!(
        !path.exists(),
        "{} exists; name a new file, since it will be removed",
        path.display()
    );
    let began = Instant::now();
    bench.optimizer.save(path, Contents::StateAndParameters)?;
    let saved = began.elapsed();
    let loaded = bench
        .optimizer
        .load(path)
        .and_then(|_| gpu.finished()?.wait())
        .map(|()| began.elapsed() - saved);
    std::fs::remove_file(path)?;
    Ok([saved, loaded?].map(|time| time.as_secs_f64() * 1e3))
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { layout, group_per_tensor, rebind, rows: picking, sweep, json, .. } = arguments;
    if let Some(unknowns) = arguments.lbfgs {
        return crate::lbfgs::bench(unknowns, arguments.pairs, arguments.seconds, json).await;
    }
    let names = arguments.rule.clone().map_or_else(
        || rules::all().iter().map(|(name, _)| name.to_string()).collect(),
        |name| vec![name],
    );
    let mut workloads = Vec::new();
    for name in &names {
        let workload = Workload {
            layout,
            group_per_tensor,
            rebind,
            picking,
            ..arguments.step.workload(name, arguments.shapes.clone())?
        };
        let tunings = if sweep { tunings(workload.preset) } else { vec![Tuning::default()] };
        workloads.extend(tunings.into_iter().map(|tuning| Workload { tuning, ..workload.clone() }));
    }
    let gpu = Gpu::open().await?;
    let bar = progress(workloads.len() as u64)?;
    if !json {
        let (shapes, first) =
            (&arguments.shapes, if sweep { "threads tile run state" } else { "rule" });
        print(&bar, format_args!("adapter: {}", gpu.describe()))?;
        print(
            &bar,
            format_args!(
                "{}: {} parameters in {} tensors, {}",
                shapes.label,
                shapes.params(),
                shapes.tensors.len(),
                arguments.step.formats.name()
            ),
        )?;
        print(
            &bar,
            format_args!(
                "{first:<22}   step ms  floor ms   ratio    GB/s   moved    held  dispatches  record µs"
            ),
        )?;
    }
    for workload in &workloads {
        bar.set_message(workload.name.clone());
        let mut bench = match Bench::new(&gpu, workload).await {
            // In a table of every rule, one that does not suit the workload only loses its row.
            Err(
                refusal @ (Error::UnsuitableFormat { .. }
                | Error::Unsupported { .. }
                | Error::InvalidOption { .. }),
            ) if names.len() > 1 && workload.name != names[0] => {
                bar.suspend(|| eprintln!("{:<22}refused: {refusal}", workload.name));
                bar.inc(1);
                continue;
            }
            other => other?,
        };
        let report = bench.measure(arguments.seconds).await?;
        let (mut object, mut line) = (serde_json::to_value(&report)?, row(&report, sweep));
        if let Some(path) = &arguments.checkpoint {
            let [save, load] = time_checkpoint(&gpu, &mut bench, path)?;
            (object["save_ms"], object["load_ms"]) = (save.into(), load.into());
            line += &format!("  save {save:.0} ms, load {load:.0} ms");
        }
        print(&bar, if json { object.to_string() } else { line })?;
        bar.inc(1);
    }
    Ok(())
}
