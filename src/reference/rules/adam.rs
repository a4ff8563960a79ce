use super::{Step, Twin, descend, root_with_eps};
use crate::rules::{Adam, AdamW};

impl Twin for Adam {
    fn step(&self, step: &mut Step) {
        let ((beta1, beta2), t) = (self.betas, step.count);
        let (l2, decay) = if self.decoupled_weight_decay {
            (0.0, self.weight_decay)
        } else {
            (self.weight_decay, 0.0)
        };
        let (first, second) = (1.0 - beta1.powf(t), 1.0 - beta2.powf(t));
        let moves = step.each(
            self.lr,
            ["exp_avg", "exp_avg_sq", "max_exp_avg_sq"],
            |p, g, _, [m, v, largest]| {
                let g = g + l2 * *p;
                *m = beta1 * *m + (1.0 - beta1) * g;
                *v = beta2 * *v + (1.0 - beta2) * g * g;
                let v = if self.amsgrad {
                    *largest = largest.max(*v);
                    *largest
                } else {
                    *v
                };
                (*m / first / root_with_eps(v / second, self.eps, self.eps_in_sqrt), *m * g > 0.0)
            },
        );
        descend(step, self.lr, decay, moves, self.cautious);
    }
}

impl Twin for AdamW {
    fn step(&self, step: &mut Step) {
        Adam::from(*self).step(step);
    }
}
