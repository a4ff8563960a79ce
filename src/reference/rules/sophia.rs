use super::{Step, Twin};
use crate::rules::Sophia;

impl Twin for Sophia {
    fn step(&self, step: &mut Step) {
        step.each(self.lr, ["exp_avg", "hessian"], |p, g, lr, [m, h]| {
            *m = self.beta * *m + (1.0 - self.beta) * g;
            *p *= 1.0 - lr * self.weight_decay;
            *p -= lr * (*m / (self.rho * *h).max(self.eps)).clamp(-1.0, 1.0);
        });
    }
}
