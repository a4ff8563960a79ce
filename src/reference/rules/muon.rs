use super::{Step, Twin, norm};
use crate::rules::{AdjustLr, Muon};

type Matrix = Vec<Vec<f64>>;

impl Twin for Muon {
    fn step(&self, step: &mut Step) {
        let (mu, [rows, columns]) = (self.momentum, [step.shape[0], step.shape[1]]);
        let direction = step.each(self.lr, ["momentum_buffer"], |_, g, _, [b]| {
            *b = mu * *b + (1.0 - mu) * g;
            if self.nesterov { mu * *b + (1.0 - mu) * g } else { *b }
        });
        let size = norm(direction.iter().copied()).max(self.eps);
        let x: Matrix =
            direction.chunks(columns).map(|row| row.iter().map(|x| x / size).collect()).collect();
        let x = if rows > columns {
            transpose(&self.orthogonalize(transpose(&x)))
        } else {
            self.orthogonalize(x)
        };
        let adjustment = match self.adjust_lr_fn {
            Some(AdjustLr::MatchRmsAdamw) => 0.2 * (rows.max(columns) as f64).sqrt(),
            _ => (rows as f64 / columns as f64).max(1.0).sqrt(),
        };
        step.each_with(x.concat(), self.lr, [], |x, p, lr, []| {
            *p = *p * (1.0 - lr * self.weight_decay) - lr * adjustment * x
        });
    }
}

impl Muon {
    fn orthogonalize(&self, mut x: Matrix) -> Matrix {
        let (a, b, c) = self.ns_coefficients;
        for _ in 0..self.ns_steps {
            let gram = product(&x, &transpose(&x));
            let polynomial = combine(b, &gram, c, &product(&gram, &gram));
            x = combine(a, &x, 1.0, &product(&polynomial, &x));
        }
        x
    }
}

fn transpose(x: &Matrix) -> Matrix {
    (0..x[0].len()).map(|column| x.iter().map(|row| row[column]).collect()).collect()
}

fn product(left: &Matrix, right: &Matrix) -> Matrix {
    let mut result = vec![vec![0.0; right[0].len()]; left.len()];
    for (sums, factors) in result.iter_mut().zip(left) {
        for (factor, row) in factors.iter().zip(right) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value);
        }
    }
    result
}

fn combine(a: f64, x: &Matrix, b: f64, y: &Matrix) -> Matrix {
    x.iter().zip(y).map(|(x, y)| x.iter().zip(y).map(|(x, y)| a * x + b * y).collect()).collect()
}
