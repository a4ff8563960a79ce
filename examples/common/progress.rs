//! Progress on the terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::io::Write;

/// A bar that is hidden when the output goes elsewhere, with lines printed above it.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(len: u64) -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("{wide_bar} {percent}% {eta} left")?;
        Ok(Self(ProgressBar::new(len).with_style(style).with_finish(ProgressFinish::AndClear)))
    }

    pub fn advance(&self, count: u64) {
        self.0.inc(count);
    }

    pub fn print(&self, line: impl std::fmt::Display) -> std::io::Result<()> {
        self.0.suspend(|| writeln!(std::io::stdout(), "{line}"))
    }
}
