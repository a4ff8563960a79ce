//! What the page's JavaScript calls. Results cross over as JSON text.

#[path = "../../../examples/common/mod.rs"]
mod common;

use anyhow::{Context, Result};
use common::digits::{Run, Settings, Standing, loss_plot};
use common::layers::Layers;
use serde_json::{Value, json};
use std::time::Duration;
use wasm_bindgen::prelude::*;
use wgpu_optim::harness::{Bench, Workload, cases};
use wgpu_optim::{Gpu, Preset, rules, wgpu};

const BENCH_TIME: Duration = Duration::from_secs(1);

/// The visitor's GPU, and the runs on it. Await each call before the next.
#[wasm_bindgen]
pub struct Session {
    gpu: Gpu,
    run: Option<Run>,
    /// Each run's name and standings. The last is that of `run`.
    history: Vec<(String, Vec<Standing>)>,
}

#[wasm_bindgen]
impl Session {
    /// Opens the GPU.
    pub async fn open() -> Result<Session, JsError> {
        console_error_panic_hook::set_once();
        Ok(Self { gpu: open_gpu().await?, run: None, history: Vec::new() })
    }

    /// What the page offers.
    pub fn about(&self) -> String {
        let rules: Vec<_> = rules::all().into_iter().map(|(name, _)| name).collect();
        let formats: Vec<_> = Preset::ALL.iter().map(|preset| preset.name()).collect();
        let epochs = Settings::default().epochs;
        json!({"rules": rules, "formats": formats, "epochs": epochs}).to_string()
    }

    /// Starts a run on the digits, in place of any earlier one with this rule and these formats.
    #[wasm_bindgen(js_name = startRun)]
    pub async fn start_run(&mut self, rule: String, formats: String) -> Result<String, JsError> {
        checked(self.gpu.clone(), async {
            let preset: Preset = formats.parse()?;
            let name =
                if preset == Preset::F32 { rule.clone() } else { format!("{rule}, {formats}") };
            let settings = Settings { rule, preset, ..Settings::default() };
            let mut run = Run::new(&Layers::new(&self.gpu, preset.dtype())?, &settings)?;
            let standing = run.standing().await?;
            self.history.retain(|(earlier, _)| *earlier != name);
            self.history.push((name, vec![standing]));
            self.run = Some(run);
            Ok(describe(standing))
        })
        .await
    }

    /// Trains the latest run for one more epoch.
    #[wasm_bindgen(js_name = trainEpoch)]
    pub async fn train_epoch(&mut self) -> Result<String, JsError> {
        checked(self.gpu.clone(), async {
            let latest = self.run.as_mut().zip(self.history.last_mut());
            let (run, (_, standings)) = latest.context("no run was started")?;
            let standing = run.train_epoch().await?;
            standings.push(standing);
            Ok(describe(standing))
        })
        .await
    }

    /// Every run's loss, as SVG.
    pub fn plot(&self) -> String {
        loss_plot(&self.history)
    }

    /// Forgets every run.
    pub fn clear(&mut self) {
        (self.run, self.history) = (None, Vec::new());
    }

    /// Compares one rule in one preset with the f64 reference. Returns a finding for each case.
    pub async fn validate(&self, rule: String, formats: String) -> Result<String, JsError> {
        checked(self.gpu.clone(), async {
            let mut findings = Vec::new();
            for case in cases(Some(&rule), formats.parse()?, None)? {
                findings.push(case.run(&self.gpu).await?);
            }
            Ok(json!(findings))
        })
        .await
    }

    /// Checks a step, and then times it. Returns the report.
    pub async fn bench(
        &self,
        rule: String,
        formats: String,
        shapes: String,
    ) -> Result<String, JsError> {
        // A browser frees dropped buffers only when it collects garbage, and these are large.
        let gpu = open_gpu().await?;
        let report = checked(gpu.clone(), async {
            let workload =
                Workload { preset: formats.parse()?, ..Workload::new(&rule, shapes.parse()?)? };
            Ok(json!(Bench::new(&gpu, &workload).await?.measure(BENCH_TIME).await?))
        })
        .await;
        gpu.device().destroy();
        report
    }
}

/// A device with the limits that every WebGPU device has.
async fn open_gpu() -> wgpu_optim::Result<Gpu> {
    Gpu::open_with_limits(|_| wgpu::Limits::default()).await
}

fn describe(Standing { epoch, training, held_out }: Standing) -> Value {
    json!({"epoch": epoch, "loss": training.loss, "accuracy": held_out.accuracy})
}

/// Runs `work`. A browser rejects a shader or a command only after the call has returned, so this
/// asks it at the end. Its complaint comes first, since wrong results follow from it.
async fn checked(gpu: Gpu, work: impl Future<Output = Result<Value>>) -> Result<String, JsError> {
    let scope = gpu.device().push_error_scope(wgpu::ErrorFilter::Validation);
    let result = work.await;
    match (scope.pop().await, result) {
        (Some(error), _) => Err(JsError::new(&format!("the browser refused: {error}"))),
        (None, Err(error)) => Err(JsError::new(&format!("{error:#}"))),
        (None, Ok(value)) => Ok(value.to_string()),
    }
}
