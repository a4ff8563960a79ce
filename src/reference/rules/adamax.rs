use super::{Step, Twin};
use crate::rules::Adamax;

impl Twin for Adamax {
    fn step(&self, step: &mut Step) {
        let ((beta1, beta2), t) = (self.betas, step.count);
        let correction = 1.0 - beta1.powf(t);
        step.each(self.lr, ["exp_avg", "exp_inf"], |p, g, lr, [m, u]| {
            let g = g + self.weight_decay * *p;
            *m = beta1 * *m + (1.0 - beta1) * g;
            *u = (beta2 * *u).max(g.abs() + self.eps);
            *p -= lr / correction * *m / *u;
        });
    }
}
