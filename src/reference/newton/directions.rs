//! Each method's direction, after Nocedal and Wright's "Numerical Optimization".

use crate::Result;
use crate::newton::Newton;
use std::collections::VecDeque;

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub(super) fn norm(a: &[f64]) -> f64 {
    dot(a, a).sqrt()
}

pub(super) fn scaled(factor: f64, a: &[f64]) -> Vec<f64> {
    a.iter().map(|a| factor * a).collect()
}

/// `a + factor · b`.
pub(super) fn add_scaled(a: &[f64], factor: f64, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}

/// `-(H + λI)⁻¹ g` for the first damping λ that works.
pub(super) fn damped_newton(
    options: Newton,
    hessian: &[f64],
    gradient: &[f64],
) -> Option<Vec<f64>> {
    let n = gradient.len();
    let upper = |row: usize, column: usize| hessian[row.min(column) * n + row.max(column)];
    let rows: Vec<Vec<_>> =
        (0..n).map(|row| (0..n).map(|column| upper(row, column)).collect()).collect();
    let mut dampings = std::iter::once(0.0).chain(options.dampings(norm(&rows.concat())));
    dampings.find_map(|damping| eliminate(&rows, damping, scaled(-1.0, gradient), options.plain))
}

/// Gaussian elimination without exchanges. Its pivots are all positive just when the matrix is
/// positive definite.
fn eliminate(
    matrix: &[Vec<f64>],
    damping: f64,
    mut right: Vec<f64>,
    indefinite: bool,
) -> Option<Vec<f64>> {
    let (n, mut rows) = (right.len(), matrix.to_vec());
    for k in 0..n {
        rows[k][k] += damping;
        let pivot = rows[k][k];
        let size = if indefinite { pivot.abs() } else { pivot };
        if !pivot.is_finite() || size <= 8.0 * f64::EPSILON * (matrix[k][k] + damping).abs() {
            return None;
        }
        for below in k + 1..n {
            let multiplier = rows[below][k] / pivot;
            rows[below] = add_scaled(&rows[below], -multiplier, &rows[k]);
            right[below] -= multiplier * right[k];
        }
    }
    for k in (0..n).rev() {
        right[k] = (right[k] - dot(&rows[k][k + 1..], &right[k + 1..])) / rows[k][k];
    }
    Some(right)
}

/// Truncated conjugate gradients on `H d = -g`, until the squared residual is at most `goal`.
pub(super) fn conjugate_gradients(
    mut multiply: impl FnMut(&[f64]) -> Result<Vec<f64>>,
    gradient: &[f64],
    goal: f64,
    max_products: u32,
) -> Result<Vec<f64>> {
    let mut direction = vec![0.0; gradient.len()];
    let mut residual = scaled(-1.0, gradient);
    let mut conjugate = residual.clone();
    for _ in 0..max_products {
        let product = multiply(&conjugate)?;
        let (curvature, before) = (dot(&conjugate, &product), dot(&residual, &residual));
        if !curvature.is_finite() || curvature == 0.0 {
            break;
        }
        let alpha = before / curvature.abs();
        direction = add_scaled(&direction, alpha, &conjugate);
        residual = add_scaled(&residual, -alpha, &product);
        let after = dot(&residual, &residual);
        if curvature < 0.0 || after <= goal {
            break;
        }
        conjugate = add_scaled(&residual, after / before, &conjugate);
    }
    Ok(direction)
}

/// The two-loop recursion, over the pairs that have positive curvature.
pub(super) fn two_loops(history: &VecDeque<(Vec<f64>, Vec<f64>)>, gradient: &[f64]) -> Vec<f64> {
    let pairs: Vec<_> = history.iter().filter(|(s, y)| dot(s, y) > 0.0).collect();
    let mut q = gradient.to_vec();
    let mut alphas = Vec::new();
    for (s, y) in pairs.iter().rev() {
        let alpha = dot(s, &q) / dot(s, y);
        q = add_scaled(&q, -alpha, y);
        alphas.push(alpha);
    }
    let gamma = pairs.last().map_or(norm(gradient).recip(), |(s, y)| dot(s, y) / dot(y, y));
    let mut r = scaled(gamma, &q);
    for ((s, y), alpha) in pairs.iter().zip(alphas.iter().rev()) {
        r = add_scaled(&r, alpha - dot(y, &r) / dot(s, y), s);
    }
    scaled(-1.0, &r)
}
