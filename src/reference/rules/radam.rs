use super::{Step, Twin, decayed};
use crate::rules::RAdam;

impl Twin for RAdam {
    fn step(&self, step: &mut Step) {
        let ((beta1, beta2), t) = (self.betas, step.count);
        let (first, second) = (1.0 - beta1.powf(t), 1.0 - beta2.powf(t));
        let limit = 2.0 / (1.0 - beta2) - 1.0;
        let rho = limit - 2.0 * t * beta2.powf(t) / second;
        let r = ((rho - 4.0) * (rho - 2.0) * limit / ((limit - 4.0) * (limit - 2.0) * rho)).sqrt();
        step.each(self.lr, ["exp_avg", "exp_avg_sq"], |p, g, lr, [m, v]| {
            let g = decayed(p, g, lr, self.weight_decay, self.decoupled_weight_decay);
            *m = beta1 * *m + (1.0 - beta1) * g;
            *v = beta2 * *v + (1.0 - beta2) * g * g;
            let adaptive = if rho > 5.0 { r * second.sqrt() / (v.sqrt() + self.eps) } else { 1.0 };
            *p -= lr * *m / first * adaptive;
        });
    }
}
