//! The language model example's own code.

#[path = "../examples/common/mod.rs"]
mod common;
#[allow(dead_code)]
#[path = "../examples/language_model/run.rs"]
mod run;

use common::layers::Layers;
use common::model::EMBEDDING;
use common::trainer::TableRows;
use pollster::block_on;
use run::{Formats, Run, Settings, Text};
use wgpu_optim::Gpu;

const STEPS: u64 = 120;

/// Each byte follows from the two before it, and not from one alone. Capitals never occur.
fn text() -> Text {
    Text::new(b"the quick brown fox jumps over lazy dogs. ".repeat(50)).unwrap()
}

/// The held-out loss, and whether the embedding rows of `q` and `Q` moved.
fn train(gpu: &Gpu, formats: &str, table_rows: TableRows) -> (f64, [bool; 2]) {
    let (text, Formats { dtype, storage, .. }) = (text(), formats.parse().unwrap());
    let settings = Settings {
        rule: "adamw".into(),
        lr: None,
        batch: 16,
        steps: STEPS,
        storage,
        table_rows,
        seed: 0,
    };
    let mut run = Run::new(&Layers::new(gpu, dtype).unwrap(), &text, &settings).unwrap();
    let table = run.trainer.model.arena.values(EMBEDDING).unwrap().clone();
    let before = gpu.read(&table).unwrap().wait().unwrap();
    block_on(run.train(STEPS, |_| {})).unwrap();
    let after = gpu.read(&table).unwrap().wait().unwrap();
    let row = |values: &[f32], byte: u8| {
        values.chunks(values.len() / 256).nth(byte.into()).unwrap().to_vec()
    };
    let moved = [b'q', b'Q'].map(|byte| row(&before, byte) != row(&after, byte));
    (block_on(run.held_out_loss()).unwrap(), moved)
}

#[test]
fn it_learns_a_text_and_sparse_steps_leave_unused_rows_alone() {
    let gpu = Gpu::open_blocking().unwrap();
    // Weight decay moves every row that a step updates.
    for (formats, table_rows, expected) in [
        ("f32", TableRows::All, [true, true]),
        ("f32", TableRows::InBatch, [true, false]),
        ("compact", TableRows::InBatch, [true, false]),
    ] {
        let (loss, moved) = train(&gpu, formats, table_rows);
        // Guessing has a loss of ln 256, or 5.5.
        assert!(loss < 0.05, "{formats}: {loss}");
        assert_eq!(moved, expected, "{formats}");
    }
}

#[test]
fn an_unusable_text_gets_a_message() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("text");
    let message = || format!("{:#}", Text::read(&path).err().unwrap());
    assert!(message().contains(&format!("cannot read {}", path.display())));
    let file = std::fs::File::create(&path).unwrap();
    assert!(message().contains("has 0 bytes"));
    file.set_len((1 << 30) + 1).unwrap();
    assert!(message().contains("over 1 GiB"));
}
