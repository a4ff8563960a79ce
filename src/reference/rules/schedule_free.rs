use super::{Step, Twin};
use crate::rules::ScheduleFreeAdamW;

impl Twin for ScheduleFreeAdamW {
    fn start(&self, step: &mut Step) {
        step.each(self.lr, ["z"], |p, _, _, [z]| *z = *p);
    }

    fn step(&self, step: &mut Step) {
        let ((beta1, beta2), t) = (self.betas, step.count);
        let lr = self.lr * (t / f64::from(self.warmup_steps)).min(1.0);
        let largest = step.scalar("lr_max").max(lr * step.lr_factor);
        *step.scalar("lr_max") = largest;
        let weight = t.powf(self.r) * largest.powf(self.weight_lr_power);
        *step.scalar("weight_sum") += weight;
        let share = if weight > 0.0 { weight / *step.scalar("weight_sum") } else { 0.0 };
        let correction = 1.0 - beta2.powf(t);
        step.each(lr, ["z", "exp_avg_sq"], |y, g, lr, [z, v]| {
            let x = (*y - (1.0 - beta1) * *z) / beta1;
            *v = beta2 * *v + (1.0 - beta2) * g * g;
            *z -= lr * (g / ((*v / correction).sqrt() + self.eps) + self.weight_decay * *y);
            let x = (1.0 - share) * x + share * *z;
            *y = beta1 * x + (1.0 - beta1) * *z;
        });
    }

    fn evaluate(&self, step: &mut Step) {
        let beta1 = self.betas.0;
        step.each(self.lr, ["z"], |y, _, _, [z]| *y = (*y - (1.0 - beta1) * *z) / beta1);
    }
}
