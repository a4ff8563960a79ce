use super::{Step, Twin};
use crate::rules::Adadelta;

impl Twin for Adadelta {
    fn step(&self, step: &mut Step) {
        let Self { rho, eps, .. } = *self;
        step.each(self.lr, ["square_avg", "acc_delta"], |p, g, lr, [r, u]| {
            let g = g + self.weight_decay * *p;
            *r = rho * *r + (1.0 - rho) * g * g;
            let d = g * (*u + eps).sqrt() / (*r + eps).sqrt();
            *u = rho * *u + (1.0 - rho) * d * d;
            *p -= lr * d;
        });
    }
}
