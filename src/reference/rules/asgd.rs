use super::{Step, Twin};
use crate::rules::Asgd;

impl Twin for Asgd {
    fn step(&self, step: &mut Step) {
        let (t, lr) = (step.count, self.lr * step.lr_factor);
        let (eta, mu) =
            if t == 1.0 { (lr, 1.0) } else { (*step.scalar("eta"), *step.scalar("mu")) };
        *step.scalar("eta") = lr / (1.0 + self.lambd * lr * t).powf(self.alpha);
        *step.scalar("mu") = 1.0 / (t - self.t0).max(1.0);
        // The schedule is already in `eta`.
        step.lr_factor = 1.0;
        step.each(eta, ["ax"], |p, g, eta, [average]| {
            let g = g + self.weight_decay * *p;
            *p = *p * (1.0 - self.lambd * eta) - eta * g;
            *average += mu * (*p - *average);
        });
    }
}
