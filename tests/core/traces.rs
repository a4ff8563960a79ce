//! Agreement with PyTorch, optax and schedulefree through traces, and with the reference.

use crate::support::*;
use safetensors::Dtype::F32;
use serde_json::json;
use std::io::Cursor;
use wgpu_optim::Preset;
use wgpu_optim::harness::{Judged, Replay, Trace, Verdict, cases};

fn every_trace_holds(folder: &str, count: usize) {
    let paths: Vec<_> = std::fs::read_dir(test_file("traces").join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert_eq!(paths.len(), count);
    for path in paths {
        let trace = Trace::read(std::fs::File::open(&path).unwrap()).unwrap();
        let mut replay = Replay::new(gpu(), &trace, Preset::F32).unwrap();
        pollster::block_on(replay.run_until(trace.steps(), drop)).unwrap();
        let on_gpu = trace.judge(&pollster::block_on(replay.results()).unwrap());
        assert!(
            !on_gpu.is_empty() && on_gpu.iter().all(|judged| judged.holds),
            "{path:?}: {on_gpu:?}"
        );
        // Both are f64. Only Adafactor's floor, which is f32's epsilon here, could tell them apart.
        let on_cpu = trace.judge(&trace.run_reference().unwrap());
        assert!(on_cpu.iter().all(|judged| judged.error < 1e-8), "{path:?}: {on_cpu:?}");
    }
}

#[test]
fn core_traces_hold() {
    every_trace_holds("core", 26);
}

#[test]
fn step_traces_hold() {
    every_trace_holds("step", 10);
}

#[test]
fn rule_traces_hold() {
    every_trace_holds("rules", 17);
}

fn sample() -> Vec<u8> {
    std::fs::read(test_file("traces/core/adam_defaults.safetensors")).unwrap()
}

#[test]
fn a_result_that_is_missing_unmoved_or_nan_misses() {
    let trace = Trace::read(Cursor::new(sample())).unwrap();
    let bias = |results| {
        trace
            .judge::<f64>(&results)
            .into_iter()
            .find(|Judged { name, .. }| name == "param/bias")
            .unwrap()
    };
    let right = trace.run_reference().unwrap();
    let (mut unmoved, mut poisoned) = (right.clone(), right.clone());
    unmoved.insert(
        "param/bias".into(),
        Editable::new(&sample()).floats("param/bias").into_iter().map(f64::from).collect(),
    );
    poisoned.get_mut("param/bias").unwrap()[3] = f64::NAN;
    assert_eq!(
        [right, unmoved, poisoned, Default::default()].map(|results| bias(results).holds),
        [true, false, false, false]
    );
}

#[test]
fn a_damaged_trace_gets_a_message() {
    let (bytes, read) = (sample(), |bytes: &[u8]| Trace::read(Cursor::new(bytes)));
    for len in [0, 7, 100, bytes.len() - 1] {
        assert_error(read(&bytes[..len]), &["truncated"]);
    }
    assert_error(
        read(&[&(u64::MAX - 3).to_le_bytes(), &bytes[8..]].concat()),
        &["not a safetensors file"],
    );
    let options = [
        ("rule", json!("adamm"), "\"adamm\""),
        ("options", json!({"learning_rate": 1}), "\"learning_rate\""),
        ("options", json!({"betas": 0.9}), "`betas`"),
        ("clip", json!(1), "`clip`"),
        ("lr_scale", json!([1.0]), "lr_scale"),
        ("grad_sets", json!(0), "grad_sets"),
        ("grad_sets", json!(2), "grad/2/"),
        ("tolerance", json!(null), "tolerance"),
    ];
    for (key, value, named) in options {
        assert_error(
            read(&Editable::changed(&bytes, |file| file.edit_json(|json| json[key] = value))),
            &[named],
        );
    }
    for key in ["grad/0/bias", "grad/0/other", "expect/param/bias", "notes"] {
        assert_error(
            read(&Editable::changed(&bytes, |file| {
                drop(file.tensors.insert(key.into(), (F32, vec![1], vec![0; 4])))
            })),
            &[key],
        );
    }
}

fn validate(rule: Option<&str>, preset: Preset) -> Vec<String> {
    let mut refused = Vec::new();
    for case in cases(rule, preset, None).unwrap() {
        let finding = pollster::block_on(case.run(gpu())).unwrap();
        assert_ne!(finding.verdict, Verdict::Misses, "{} in {preset:?}: {finding:?}", case.name);
        refused
            .extend((finding.verdict != Verdict::Holds && !case.all_stages).then_some(case.name));
    }
    refused
}

#[test]
fn every_rule_and_stage_agrees_with_the_reference() {
    assert!(validate(None, Preset::F32).is_empty());
}

#[test]
#[ignore = "slow on a software driver; `.ci/run full_size` runs it"]
fn every_rule_follows_the_reference_in_compact_storage_or_is_refused() {
    assert_eq!(
        validate(None, Preset::Compact),
        ["adagrad", "amsgrad", "asgd", "rprop", "ademamix", "adamw_schedule_free"]
    );
}

#[test]
fn the_other_presets_follow_the_reference() {
    for (rule, preset) in [
        ("adamw", Preset::State8),
        ("adamw", Preset::Bf16),
        ("adamw", Preset::Compact24),
        ("adagrad", Preset::Bf16),
    ] {
        assert!(validate(Some(rule), preset).is_empty());
    }
}
