use super::{Step, Twin, trust_ratio};
use crate::rules::Lamb;

impl Twin for Lamb {
    fn step(&self, step: &mut Step) {
        let ((beta1, beta2), t) = (self.betas, step.count);
        let (first, second) = (1.0 - beta1.powf(t), 1.0 - beta2.powf(t));
        let terms = step.each(self.lr, ["exp_avg", "exp_avg_sq"], |p, g, _, [m, v]| {
            *m = beta1 * *m + (1.0 - beta1) * g;
            *v = beta2 * *v + (1.0 - beta2) * g * g;
            (*p, *m / first / ((*v / second).sqrt() + self.eps) + self.weight_decay * *p)
        });
        let ratio = trust_ratio(&terms, 1.0, 0.0);
        step.each_with(terms, self.lr, [], |(_, update), p, lr, []| *p -= lr * ratio * update);
    }
}
