//! The methods of [`newton`](crate::newton) in f64 on the CPU, in their textbook forms.
//!
//! They share the options, the line search and the rules for stopping with the GPU solvers, and
//! none of the arithmetic on vectors.
//!
//! ```
//! use std::ops::ControlFlow;
//! use wgpu_optim::newton::{Lbfgs, Stopping};
//! use wgpu_optim::reference::newton::{Objective, minimize};
//!
//! struct Bowl;
//!
//! impl Objective for Bowl {
//!     fn evaluate(&self, x: &[f64]) -> (f64, Vec<f64>) {
//!         ((x[0] - 3.0).powi(2), vec![2.0 * (x[0] - 3.0)])
//!     }
//! }
//!
//! let mut x = [0.0];
//! let quietly = |_: &_| ControlFlow::Continue(());
//! let report = minimize(&Bowl, &mut x, Lbfgs::default(), Stopping::default(), quietly)?;
//! assert!(report.stop.converged() && (x[0] - 3.0).abs() < 1e-7);
//! # Ok::<(), wgpu_optim::Error>(())
//! ```

mod directions;

use crate::newton::descent::{Walker, descend};
use crate::newton::search::{Line, Sample};
use crate::newton::{Method, Progress, Report, Stopping};
use crate::{Error, Result};
use directions::{add_scaled, conjugate_gradients, damped_newton, dot, norm, scaled, two_loops};
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::task::{Context, Poll, Waker};

/// A function to minimize.
pub trait Objective {
    /// The loss and its gradient at `x`.
    fn evaluate(&self, x: &[f64]) -> (f64, Vec<f64>);

    /// The Hessian at `x`, row by row, which dense Newton needs.
    fn hessian(&self, _x: &[f64]) -> Option<Vec<f64>> {
        None
    }

    /// The Hessian at `x` times `v`. Without it, Newton-CG uses finite differences.
    fn product(&self, _x: &[f64], _v: &[f64]) -> Option<Vec<f64>> {
        None
    }
}

/// Minimizes `objective` from `x`, in place: the twin of [`Solver::run`](crate::newton::Solver::run).
pub fn minimize(
    objective: &impl Objective,
    x: &mut [f64],
    method: impl Into<Method>,
    stopping: Stopping,
    on_progress: impl FnMut(&Progress) -> ControlFlow<()>,
) -> Result<Report> {
    let method = method.into();
    method.check(x.len() as u64)?;
    let mut twin = Twin {
        objective,
        method,
        origin: x.to_vec(),
        direction: vec![0.0; x.len()],
        x,
        gradient: Vec::new(),
        origin_gradient: Vec::new(),
        history: VecDeque::new(),
        gradient_tolerance: 0.0,
        evaluations: 0,
        hessian_evaluations: 0,
    };
    let run = std::pin::pin!(descend(&mut twin, method, stopping, on_progress));
    match run.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(report) => report,
        Poll::Pending => unreachable!("nothing on the CPU waits"),
    }
}

struct Twin<'a, O> {
    objective: &'a O,
    method: Method,
    x: &'a mut [f64],
    gradient: Vec<f64>,
    origin: Vec<f64>,
    /// Empty until the first direction is chosen.
    origin_gradient: Vec<f64>,
    direction: Vec<f64>,
    /// The pairs (s, y), oldest first.
    history: VecDeque<(Vec<f64>, Vec<f64>)>,
    gradient_tolerance: f64,
    evaluations: u64,
    hessian_evaluations: u64,
}

fn with_len(what: &str, vector: Vec<f64>, len: usize) -> Result<Vec<f64>> {
    let (expected, found) = (len as u64, vector.len() as u64);
    if found != expected {
        return Err(Error::LengthMismatch { what: what.into(), expected, found });
    }
    Ok(vector)
}

impl<O: Objective> Twin<'_, O> {
    fn evaluate(&mut self, x: &[f64]) -> Result<(f64, Vec<f64>)> {
        self.evaluations += 1;
        let (loss, gradient) = self.objective.evaluate(x);
        Ok((loss, with_len("the gradient", gradient, x.len())?))
    }

    fn product(&mut self, v: &[f64]) -> Result<Vec<f64>> {
        if let Some(product) = self.objective.product(self.x, v) {
            self.hessian_evaluations += 1;
            return with_len("the Hessian's product", product, v.len());
        }
        let reach: f64 = v.iter().zip(&*self.x).map(|(v, x)| v.abs() * (1.0 + x.abs())).sum();
        let nudge = f64::EPSILON.sqrt() * reach / dot(v, v);
        let (_, nudged) = self.evaluate(&add_scaled(self.x, nudge, v))?;
        Ok(scaled(nudge.recip(), &add_scaled(&nudged, -1.0, &self.gradient)))
    }
}

impl<O: Objective> Walker for Twin<'_, O> {
    const EPSILON: f64 = f64::EPSILON;

    async fn start(&mut self, gradient_tolerance: f64) -> Result<Sample> {
        self.gradient_tolerance = gradient_tolerance;
        self.sample(0.0).await
    }

    async fn aim(&mut self, gradient_norm: f64, first_norm: f64) -> Result<bool> {
        let gradient = self.gradient.clone();
        let direction = match self.method {
            Method::Newton(options) => {
                self.hessian_evaluations += 1;
                let hessian = self.objective.hessian(self.x).ok_or_else(|| {
                    let problem = "is missing; implement it, or use `NewtonCg` or `Lbfgs`";
                    Error::option("an objective for dense Newton", "hessian", problem)
                })?;
                let hessian = with_len("the Hessian", hessian, gradient.len().pow(2))?;
                damped_newton(options, &hessian, &gradient)
            }
            Method::NewtonCg(options) => {
                let goal = options.residual_goal(gradient_norm, first_norm);
                let multiply = |v: &[f64]| self.product(v);
                Some(conjugate_gradients(multiply, &gradient, goal, options.max_products)?)
            }
            Method::Lbfgs(_) if self.origin_gradient.is_empty() => None,
            Method::Lbfgs(options) => {
                if self.history.len() == options.pairs as usize {
                    self.history.pop_front();
                }
                let s = add_scaled(self.x, -1.0, &self.origin);
                self.history.push_back((s, add_scaled(&gradient, -1.0, &self.origin_gradient)));
                Some(two_loops(&self.history, &gradient))
            }
        };
        (self.origin, self.origin_gradient) = (self.x.to_vec(), gradient);
        Ok(direction.map(|direction| self.direction = direction).is_some())
    }

    fn aim_downhill(&mut self) {
        self.history.clear();
        self.direction = scaled(-norm(&self.origin_gradient).recip(), &self.origin_gradient);
    }

    async fn sample(&mut self, step: f64) -> Result<Sample> {
        let point = match step {
            0.0 => self.origin.clone(),
            _ => add_scaled(&self.origin, step, &self.direction),
        };
        let loss;
        (loss, self.gradient) = self.evaluate(&point)?;
        self.x.copy_from_slice(&point);
        Ok(Sample {
            line: Line {
                slope: dot(&self.origin_gradient, &self.direction),
                direction_norm: norm(&self.direction),
                origin_norm: norm(&self.origin),
            },
            step,
            loss,
            slope: dot(&self.gradient, &self.direction),
            gradient_norm: norm(&self.gradient),
            flat: self.gradient.iter().all(|slope| slope.abs() <= self.gradient_tolerance),
            moved: point != self.origin,
        })
    }

    fn evaluations(&self) -> (u64, u64) {
        (self.evaluations, self.hessian_evaluations)
    }
}
