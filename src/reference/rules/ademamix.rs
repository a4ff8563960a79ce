use super::{Step, Twin};
use crate::rules::AdEMAMix;

impl Twin for AdEMAMix {
    fn step(&self, step: &mut Step) {
        let ((beta1, beta2, beta3), t) = (self.betas, step.count);
        let (first, second) = (1.0 - beta1.powf(t), 1.0 - beta2.powf(t));
        step.each(self.lr, ["exp_avg", "exp_avg_sq", "exp_avg_slow"], |p, g, lr, [m, v, slow]| {
            *m = beta1 * *m + (1.0 - beta1) * g;
            *v = beta2 * *v + (1.0 - beta2) * g * g;
            *slow = beta3 * *slow + (1.0 - beta3) * g;
            let direction = (*m / first + self.alpha * *slow) / ((*v / second).sqrt() + self.eps);
            *p -= lr * (direction + self.weight_decay * *p);
        });
    }
}
