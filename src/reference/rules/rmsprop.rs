use super::{Step, Twin, root_with_eps};
use crate::rules::RmsProp;

impl Twin for RmsProp {
    fn step(&self, step: &mut Step) {
        let alpha = self.alpha;
        step.each(self.lr, ["square_avg", "grad_avg", "momentum_buffer"], |p, g, lr, [r, a, b]| {
            let g = g + self.weight_decay * *p;
            *r = alpha * *r + (1.0 - alpha) * g * g;
            if self.centered {
                *a = alpha * *a + (1.0 - alpha) * g;
            }
            let normalized = g / root_with_eps((*r - *a * *a).max(0.0), self.eps, self.eps_in_sqrt);
            if self.momentum == 0.0 {
                *p -= lr * normalized;
            } else {
                *b = self.momentum * *b + normalized;
                *p -= lr * *b;
            }
        });
    }
}
