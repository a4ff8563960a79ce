use super::{Step, Twin, root_with_eps};
use crate::rules::Adagrad;

impl Twin for Adagrad {
    fn start(&self, step: &mut Step) {
        step.each(self.lr, ["sum"], |_, _, _, [r]| *r = self.initial_accumulator_value);
    }

    fn step(&self, step: &mut Step) {
        let lr = self.lr / (1.0 + (step.count - 1.0) * self.lr_decay);
        step.each(lr, ["sum"], |p, g, lr, [r]| {
            let g = g + self.weight_decay * *p;
            *r += g * g;
            *p -= lr * g / root_with_eps(*r, self.eps, self.eps_in_sqrt);
        });
    }
}
