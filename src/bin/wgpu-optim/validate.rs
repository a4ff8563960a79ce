use crate::{print, progress};
use wgpu_optim::harness::{Finding, Shapes, Verdict, cases};
use wgpu_optim::{Gpu, Preset};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this rule, or one of the methods newton, newton_cg and lbfgs.
    #[arg(long)]
    rule: Option<String>,
    /// The large case's shapes, as for `bench`.
    #[arg(long, default_value = "3x4099x255")]
    shapes: Shapes,
    /// Leave out the large case.
    #[arg(long, conflicts_with = "shapes")]
    quick: bool,
    /// f32, state8, bf16, compact or compact24; or several, with commas.
    #[arg(long, default_value = "f32", value_delimiter = ',')]
    formats: Vec<Preset>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<bool> {
    let large = (!arguments.quick).then_some(&arguments.shapes);
    let mut all = Vec::new();
    for &preset in &arguments.formats {
        all.extend(cases(arguments.rule.as_deref(), preset, large)?);
    }
    let gpu = Gpu::open().await?;
    let bar = progress(all.len() as u64)?;
    print(&bar, format_args!("adapter: {}", gpu.describe()))?;
    print(
        &bar,
        format_args!(
            "{:<34}{:<11}{:<8}{:>11}{:>10}{:>10}{:>10}",
            "rule", "formats", "stages", "parameters", "error", "state", "limit"
        ),
    )?;
    let (mut held, mut missed, mut refused) = (0, 0, 0);
    for case in all {
        bar.set_message(case.name.clone());
        let Finding { params, state, tolerance, verdict } = case.run(&gpu).await?;
        let errors = format!("{params:>10.1e}{state:>10.1e}{tolerance:>10.0e}");
        let (count, outcome) = match verdict {
            Verdict::Holds => (&mut held, format!("{errors}  ok")),
            Verdict::Misses => (&mut missed, format!("{errors}  MISS")),
            Verdict::Refused(reason) => (&mut refused, format!("  refused: {reason}")),
        };
        *count += 1;
        let stages = if case.all_stages { "all" } else { "check" };
        print(
            &bar,
            format_args!(
                "{:<34}{:<11}{stages:<8}{:>11}{outcome}",
                case.name,
                case.preset.name(),
                case.shapes.params()
            ),
        )?;
        bar.inc(1);
    }
    print(&bar, format_args!("{held} held, {missed} missed, {refused} refused"))?;
    anyhow::ensure!(held + missed > 0, "every case was refused, so nothing was validated");
    Ok(missed == 0)
}
