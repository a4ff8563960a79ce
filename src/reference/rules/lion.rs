use super::{Step, Twin, descend, sign};
use crate::rules::Lion;

impl Twin for Lion {
    fn step(&self, step: &mut Step) {
        let (beta1, beta2) = self.betas;
        let moves = step.each(self.lr, ["exp_avg"], |_, g, _, [m]| {
            let direction = sign(beta1 * *m + (1.0 - beta1) * g);
            *m = beta2 * *m + (1.0 - beta2) * g;
            (direction, direction * g > 0.0)
        });
        descend(step, self.lr, self.weight_decay, moves, self.cautious);
    }
}
