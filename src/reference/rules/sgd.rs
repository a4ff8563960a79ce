use super::{Step, Twin};
use crate::rules::Sgd;

impl Twin for Sgd {
    fn step(&self, step: &mut Step) {
        let mu = self.momentum;
        let kept = if step.count == 1.0 { 1.0 } else { 1.0 - self.dampening };
        step.each(self.lr, ["momentum_buffer"], |p, g, lr, [b]| {
            let g = g + self.weight_decay * *p;
            if mu == 0.0 {
                *p -= lr * g;
            } else if self.lr_in_velocity {
                *b = mu * *b - lr * kept * g;
                *p += if self.nesterov { mu * *b - lr * g } else { *b };
            } else {
                *b = mu * *b + kept * g;
                *p -= lr * if self.nesterov { g + mu * *b } else { *b };
            }
        });
    }
}
