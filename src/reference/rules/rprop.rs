use super::{Step, Twin, sign};
use crate::rules::Rprop;

impl Twin for Rprop {
    fn start(&self, step: &mut Step) {
        step.each(self.lr, ["step_size"], |_, _, lr, [size]| *size = lr);
    }

    fn step(&self, step: &mut Step) {
        step.each(self.lr, ["prev", "step_size"], |p, g, _, [previous, size]| {
            let turn = g * *previous;
            if turn > 0.0 {
                *size *= self.etas.1;
            } else if turn < 0.0 {
                *size *= self.etas.0;
            }
            *size = size.clamp(self.step_sizes.0, self.step_sizes.1);
            *previous = if turn < 0.0 { 0.0 } else { g };
            *p -= sign(*previous) * *size;
        });
    }
}
