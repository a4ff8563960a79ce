//! The Newton-CG direction. The host only asks, every few products, whether the solve has ended.

use super::space::{METHOD_ROWS, Needs, Space, Sweep, gradients, values};
use super::{NewtonCg, Problem, wgsl};
use crate::device::Dispatch;
use crate::{Result, View};
use std::ops::Range;

// These agree with state.wgsl.
const TURN: Range<u32> = METHOD_ROWS..METHOD_ROWS + 1;
const CURVATURE: Range<u32> = TURN.end..TURN.end + 1;
const REMAINDER: Range<u32> = CURVATURE.end..CURVATURE.end + 1;

pub(super) struct ConjugateGradients {
    pub options: NewtonCg,
    start: Vec<Dispatch>,
    before_product: Vec<Dispatch>,
    after_product: Vec<Dispatch>,
}

impl ConjugateGradients {
    pub const NEEDS: Needs = Needs { slots: 2, most_slots: 2, rows: 3, sums: 1 };

    pub fn new(space: &Space, problem: &Problem<'_>, options: NewtonCg) -> Result<Self> {
        let operands = problem.products.as_ref().map_or(&problem.unknowns, |(given, _)| given);
        let argument = problem.products.is_none().into();
        let sweep = |kernel, views: &[&View], totals| {
            space.prepare(Sweep { source: &[wgsl!("cg/state"), kernel], views, argument, totals })
        };
        let after_product = [
            sweep(wgsl!("cg/curvature"), &gradients(operands), CURVATURE)?,
            sweep(wgsl!("cg/step"), &gradients(operands), REMAINDER)?,
            sweep(wgsl!("cg/turn"), &[], TURN)?,
        ];
        Ok(Self {
            options,
            start: sweep(wgsl!("cg/start"), &[], TURN)?,
            before_product: sweep(wgsl!("cg/ask"), &values(operands), 0..0)?,
            after_product: after_product.concat(),
        })
    }

    pub async fn aim(&self, space: &mut Space, problem: &mut Problem<'_>) -> Result<()> {
        // Differences also read the origin, or its gradient, in every kernel.
        let (multiply, extra) = match &mut problem.products {
            Some((_, multiply)) => (multiply, 0),
            None => (&mut problem.evaluate, 1),
        };
        space.record(&self.start, 4 + extra);
        for count in 1..=self.options.max_products {
            space.record(&self.before_product, 2 + extra);
            multiply.record(&mut space.encoder);
            space.record(&self.after_product, 11 + 3 * extra);
            if count.is_multiple_of(self.options.products_per_readback)
                && space.read(&[space.rows(TURN)]).await?[0] == 0.0
            {
                break;
            }
        }
        Ok(())
    }
}
