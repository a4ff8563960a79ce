use super::{Step, Twin, trust_ratio};
use crate::rules::Lars;

impl Twin for Lars {
    fn step(&self, step: &mut Step) {
        let terms = step.each(self.lr, [], |p, g, _, []| (*p, g + self.weight_decay * *p));
        let ratio = trust_ratio(&terms, self.trust_coefficient, self.eps);
        step.each_with(terms, self.lr, ["momentum_buffer"], |(_, update), p, lr, [b]| {
            let d = lr * ratio * update;
            *b = self.momentum * *b + d;
            *p -= if self.nesterov { d + self.momentum * *b } else { *b };
        });
    }
}
