use crate::{print, progress};
use anyhow::{Context, ensure};
use std::path::{Path, PathBuf};
use wgpu_optim::harness::{Replay, Trace};
use wgpu_optim::{Contents, Gpu, Preset};

#[derive(clap::Args)]
pub struct Arguments {
    /// A safetensors file with parameters, gradients and options.
    trace: PathBuf,
    /// Write the final `param/NAME` and `ema/NAME` here, as f32 safetensors.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// f32, state8, bf16, compact or compact24. A trace's tolerance binds only f32; in the others,
    /// errors are shown, and only a result that is not finite misses.
    #[arg(long, default_value = "f32")]
    formats: Preset,
    /// Stop once this many steps were taken in all.
    #[arg(long, value_name = "K")]
    stop_at: Option<u64>,
    /// Save a checkpoint at the end, parameters included.
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Go on from a checkpoint that `--save` wrote.
    #[arg(long, value_name = "FILE")]
    load: Option<PathBuf>,
}

/// One spelling for all the paths of a file, which need not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let in_folder = || {
        let absolute = std::path::absolute(path).ok()?;
        Some(absolute.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.into())
}

pub async fn run(arguments: Arguments) -> anyhow::Result<bool> {
    let path = arguments.trace.display().to_string();
    let trace =
        Trace::read(std::fs::File::open(&arguments.trace).context(path.clone())?).context(path)?;
    let stop = arguments.stop_at.unwrap_or(trace.steps());
    ensure!(
        stop <= trace.steps(),
        "--stop-at is {stop}, but the trace has only {} steps",
        trace.steps()
    );
    for output in [&arguments.out, &arguments.save].into_iter().flatten() {
        ensure!(
            resolved(output) != resolved(&arguments.trace),
            "{} is the trace itself; name another file",
            output.display()
        );
    }
    for (option, checkpoint) in [("--save", &arguments.save), ("--load", &arguments.load)] {
        let pair = arguments.out.as_ref().zip(checkpoint.as_ref());
        ensure!(
            pair.is_none_or(|(out, checkpoint)| resolved(out) != resolved(checkpoint)),
            "--out and {option} name one file; give each its own"
        );
    }

    let gpu = Gpu::open().await?;
    let mut replay = Replay::new(&gpu, &trace, arguments.formats)?;
    if let Some(checkpoint) = &arguments.load {
        let loaded = replay.optimizer.load(checkpoint)?;
        ensure!(
            loaded.contents == Contents::StateAndParameters,
            "{} holds no parameters",
            checkpoint.display()
        );
        ensure!(
            loaded.schedule_step <= stop,
            "{} is at step {}, past step {stop}",
            checkpoint.display(),
            loaded.schedule_step
        );
    }
    let bar = progress(stop)?;
    replay.run_until(stop, |done| bar.set_position(done)).await?;
    let (results, statistics) = (replay.results().await?, replay.optimizer.statistics()?.await?);
    if let Some(checkpoint) = &arguments.save {
        replay.optimizer.save(checkpoint, Contents::StateAndParameters)?;
    }
    if let Some(out) = &arguments.out {
        std::fs::write(out, trace.serialize(&results)?)
            .with_context(|| out.display().to_string())?;
    }

    print(&bar, format_args!("adapter: {}", gpu.describe()))?;
    let cause =
        statistics.bad_tensor.map_or(String::new(), |name| format!(", the last for {name:?}"));
    print(
        &bar,
        format_args!(
            "{stop} of {} steps: {} applied, {} skipped{cause}",
            trace.steps(),
            statistics.applied_steps,
            statistics.skipped_steps
        ),
    )?;
    let Some(tolerance) = trace.tolerance().filter(|_| stop == trace.steps()) else {
        return Ok(true);
    };
    let mut all_hold = true;
    for judged in trace.judge(&results) {
        let (holds, verdict) = match arguments.formats {
            _ if judged.holds => (true, "ok"),
            Preset::F32 => (false, "MISS"),
            _ if results[&judged.name].iter().all(|value| value.is_finite()) => (true, "rounded"),
            _ => (false, "MISS"),
        };
        print(
            &bar,
            format_args!(
                "{:<32} error {:8.1e}  limit {tolerance:.1e}  {verdict}",
                judged.name.escape_debug().to_string(),
                judged.error
            ),
        )?;
        all_hold &= holds;
    }
    Ok(all_hold)
}
