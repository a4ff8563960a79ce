//! The L-BFGS direction. The history's inner products stay on the GPU, so it needs no readback.

use super::space::{METHOD_ROWS, Needs, Space, Sweep};
use super::{Lbfgs, wgsl};
use crate::Result;
use crate::device::{Access, Dispatch};

pub(super) struct History {
    pairs: u32,
    dispatches: Vec<Dispatch>,
}

impl History {
    pub fn needs(Lbfgs { pairs }: Lbfgs) -> Needs {
        const MOST: u32 = Lbfgs::MAX_PAIRS;
        // history.wgsl lays out the rows.
        let rows = 2 * MOST + 1 + MOST * MOST;
        Needs { slots: 2 * pairs, most_slots: 2 * MOST, rows, sums: pairs }
    }

    pub fn new(space: &Space, Lbfgs { pairs }: Lbfgs) -> Result<Self> {
        let history = wgsl!("lbfgs/history");
        let mut dispatches = space.prepare(Sweep {
            source: &[history, wgsl!("lbfgs/products")],
            totals: METHOD_ROWS..METHOD_ROWS + pairs,
            ..Sweep::default()
        })?;
        let source = [wgsl!("shared"), history, wgsl!("lbfgs/weights")].concat();
        let weights = space.gpu.kernel("L-BFGS", &source, &[Access::Write, Access::Uniform])?;
        let bindings = [(&space.scalars).into(), (&space.controls_buffer).into()];
        dispatches.push(space.gpu.dispatch(&weights, &bindings, 1)?);
        let source = &[history, wgsl!("lbfgs/combine")];
        dispatches.extend(space.prepare(Sweep { source, ..Sweep::default() })?);
        Ok(Self { pairs, dispatches })
    }

    /// Makes room for the step just taken, in place of the oldest if the ring is full.
    pub fn make_room(&self, space: &mut Space) {
        let controls = &mut space.controls;
        controls.newest_pair = match controls.pairs_held {
            0 => 0,
            _ => (controls.newest_pair + 1) % self.pairs,
        };
        controls.pairs_held = self.pairs.min(controls.pairs_held + 1);
    }

    pub fn aim(&self, space: &mut Space) -> bool {
        let held = space.controls.pairs_held;
        if held > 0 {
            // Each pass takes the history and the gradient; one the newest y, one the direction.
            space.record(&self.dispatches, 2 * (2 * held + 2));
        }
        held > 0
    }
}
