use super::{Step, Twin, decayed};
use crate::rules::NAdam;

impl Twin for NAdam {
    fn step(&self, step: &mut Step) {
        let ((beta1, beta2), t) = (self.betas, step.count);
        let [mu, next_mu] =
            [t, t + 1.0].map(|t| beta1 * (1.0 - 0.5 * 0.96f64.powf(t * self.momentum_decay)));
        let product = step.scalar("mu_product");
        *product = if t == 1.0 { mu } else { *product * mu };
        let (product, correction) = (*product, 1.0 - beta2.powf(t));
        step.each(self.lr, ["exp_avg", "exp_avg_sq"], |p, g, lr, [m, v]| {
            let g = decayed(p, g, lr, self.weight_decay, self.decoupled_weight_decay);
            *m = beta1 * *m + (1.0 - beta1) * g;
            *v = beta2 * *v + (1.0 - beta2) * g * g;
            let ahead = next_mu * *m / (1.0 - product * next_mu) + (1.0 - mu) * g / (1.0 - product);
            *p -= lr * ahead / ((*v / correction).sqrt() + self.eps);
        });
    }
}
