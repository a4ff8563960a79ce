use super::{Step, Twin, norm};
use crate::rules::Adafactor;

impl Twin for Adafactor {
    fn step(&self, step: &mut Step) {
        let t = step.count;
        let (weight, eps1) = (t.powf(self.beta2_decay), self.eps.0.unwrap_or(f32::EPSILON.into()));
        let (values, grad): (Vec<_>, Vec<_>) =
            step.each(self.lr, [], |p, g, _, []| (*p, g)).into_iter().unzip();
        let variance = match *step.shape {
            [.., rows, columns] => factored_variance(step, &grad, [rows, columns], weight, eps1),
            _ => step.each(self.lr, ["variance"], |_, g, _, [v]| {
                *v += weight * (g * g - *v);
                *v
            }),
        };
        let update: Vec<_> =
            grad.iter().zip(variance).map(|(g, v)| g / v.max(eps1 * eps1).sqrt()).collect();
        let rms = |values: &[f64]| norm(values.iter().copied()) / (values.len() as f64).sqrt();
        let size = rms(&values).max(self.eps.1) / (rms(&update) / self.d).max(1.0);
        step.each_with(update, self.lr, [], |update, p, lr, []| {
            *p = *p * (1.0 - lr * self.weight_decay) - size * lr.min(1.0 / t.sqrt()) * update;
        });
    }
}

/// Updates the row and column means of each matrix, and returns their estimate for each element.
fn factored_variance(
    step: &mut Step,
    grad: &[f64],
    [rows, columns]: [usize; 2],
    weight: f64,
    floor: f64,
) -> Vec<f64> {
    let [by_row, by_column] =
        step.vectors([("row_var", grad.len() / columns), ("col_var", grad.len() / rows)]);
    let mut variance = Vec::with_capacity(grad.len());
    for ((g, by_row), by_column) in
        grad.chunks(rows * columns).zip(by_row.chunks_mut(rows)).zip(by_column.chunks_mut(columns))
    {
        let square = |row: usize, column: usize| g[row * columns + column].powi(2);
        for (row, mean) in by_row.iter_mut().enumerate() {
            *mean += weight
                * ((0..columns).map(|column| square(row, column)).sum::<f64>() / columns as f64
                    - *mean);
        }
        for (column, mean) in by_column.iter_mut().enumerate() {
            *mean += weight
                * ((0..rows).map(|row| square(row, column)).sum::<f64>() / rows as f64 - *mean);
        }
        let overall = (by_row.iter().sum::<f64>() / rows as f64).max(floor);
        variance.extend(
            by_row
                .iter()
                .flat_map(|row| by_column.iter().map(move |column| row * column / overall)),
        );
    }
    variance
}
