//! The `wgpu-optim` command.

use crate::support::*;
use std::process::Command;

/// The exit code, and what was printed.
fn run(arguments: &str, files: &[&std::path::Path]) -> (i32, String) {
    let mut files = files.iter();
    let arguments = arguments
        .split(' ')
        .map(|word| if word == "FILE" { files.next().unwrap().as_os_str() } else { word.as_ref() });
    let output = Command::new(env!("CARGO_BIN_EXE_wgpu-optim")).args(arguments).output().unwrap();
    let printed = if output.status.code() == Some(2) { output.stderr } else { output.stdout };
    (output.status.code().unwrap(), String::from_utf8(printed).unwrap())
}

#[test]
fn a_replay_that_stops_and_resumes_equals_an_unbroken_one() {
    let (folder, trace) =
        (tempfile::tempdir().unwrap(), test_file("traces/step/whole_recipe.safetensors"));
    let [whole, saved, resumed] =
        ["whole", "saved", "resumed"].map(|name| folder.path().join(name));
    for formats in ["f32", "compact"] {
        assert_eq!(
            run(&format!("replay FILE --formats {formats} --out FILE"), &[&trace, &whole]).0,
            0
        );
        assert_eq!(
            run(
                &format!("replay FILE --formats {formats} --stop-at 11 --save FILE"),
                &[&trace, &saved]
            )
            .0,
            0
        );
        let (code, printed) = run(
            &format!("replay FILE --formats {formats} --load FILE --out FILE"),
            &[&trace, &saved, &resumed],
        );
        assert!(
            code == 0
                && printed.contains("20 applied, 4 skipped")
                && printed.contains("ema/weight"),
            "{printed}"
        );
        let [whole, resumed] =
            [&whole, &resumed].map(|path| Editable::new(&std::fs::read(path).unwrap()));
        assert!(
            whole.tensors == resumed.tensors
                && whole.floats("param/weight").len() == 24 * 17
                && whole.tensors.len() == 10
        );
    }
}

#[test]
fn a_miss_exits_with_1_and_a_mistake_with_2() {
    let (folder, bytes) = (
        tempfile::tempdir().unwrap(),
        std::fs::read(test_file("traces/core/adam_defaults.safetensors")).unwrap(),
    );
    let path = folder.path().join("trace");
    std::fs::write(
        &path,
        Editable::changed(&bytes, |file| {
            file.edit_json(|json| json["options"]["lr"] = 1.001e-3.into())
        }),
    )
    .unwrap();
    let outcomes = [
        ("replay FILE", 1, "MISS"),
        ("replay FILE --out FILE", 2, "the trace itself"),
        ("replay FILE --stop-at 25", 2, "only 24 steps"),
        ("replay FILE --load FILE", 2, "some other safetensors file"),
        ("bench --rule adamm", 2, "adamw"),
        ("bench --shapes 0", 2, "COUNTxN"),
        ("bench --rule adamw --shapes 99999999999999", 2, "max_buffer_size"),
        ("bench --rule muon --shapes 100", 2, "no matrix"),
        ("validate --formats fp4", 2, "compact24"),
        ("validate --rule AdamW --shapes 3x1001", 0, "3 held, 0 missed"),
    ];
    for (arguments, expected, named) in outcomes {
        let (code, printed) = run(arguments, &[&path, &path]);
        assert!(code == expected && printed.contains(named), "{arguments}: {code}, {printed}");
    }
    std::fs::create_dir(folder.path().join("sub")).unwrap();
    let [checkpoint, respelt] = ["saved", "sub/../saved"].map(|name| folder.path().join(name));
    for option in ["--save", "--load"] {
        let arguments = format!("replay FILE {option} FILE --out FILE");
        let (code, printed) = run(&arguments, &[&path, &checkpoint, &respelt]);
        assert!(code == 2 && printed.contains("name one file"), "{option}: {code}, {printed}");
    }
}

#[test]
fn bench_prints_one_json_object() {
    let (code, printed) =
        run("bench --rule adamw --shapes 10x1024 --clip-norm 1 --ema 0.9 --seconds 0 --json", &[]);
    let report: serde_json::Value = serde_json::from_str(&printed).unwrap();
    assert!(
        code == 0
            && report["adapter"].is_string()
            && report["params"] == 10240
            && report["bytes_per_param"] == 40.0
            && report["dispatches"] == 3,
        "{report}"
    );
    assert!(
        ["step_ms", "floor_ms", "memory_per_param", "record_us"]
            .iter()
            .all(|key| report[key].as_f64().unwrap() > 0.0)
    );
}
