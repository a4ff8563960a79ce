//! Softmax regression on the digits, as a problem for Newton's methods.

use crate::shader::{Pass, recorder};
use wgpu_optim::newton::Problem;
use wgpu_optim::{Arena, Dtype, Gpu, Result, Tensor, View};

/// 10 classes of 64 pixels and a constant.
pub const WEIGHTS: usize = 650;
/// The lowest loss there is.
pub const MINIMUM: f64 = 0.2639258233;

pub struct Softmax {
    pub weights: Tensor,
    pub loss: View,
    pub evaluate: [Pass; 3],
    hessian: View,
    fill_hessian: Pass,
    operand: Tensor,
    multiply: [Pass; 2],
}

impl Softmax {
    /// A model with weights of zero. Each sample is 64 pixels from 0 to 1, and its digit.
    pub fn new<'a>(gpu: &Gpu, digits: impl Iterator<Item = (&'a [f32], u32)>) -> Result<Self> {
        let rows: Vec<_> =
            digits.map(|(pixels, label)| [pixels, &[1.0, label as f32]].concat()).collect();
        let zeros = |len: usize| gpu.zeros(len as u64, Dtype::F32);
        let (samples, scratch) = (zeros(rows.len() * 66)?, zeros(rows.len() * 21)?);
        gpu.write(&samples, &rows.concat())?;
        let (loss, hessian) = (zeros(1)?, zeros(WEIGHTS * WEIGHTS)?);
        let arena = Arena::new(gpu, [("weights", [10, 65]), ("operand", [10, 65])])?;

        let pass = |entry, views: &[(u32, &View)], threads: usize| {
            Pass::new(gpu, include_str!("softmax.wgsl"), entry, views, threads.div_ceil(64) as u32)
        };
        let (samples, scratch) = ((0, &samples), (1, &scratch));
        let (weights, gradient) = ((2, arena.values("weights")?), (3, arena.grad("weights")?));
        let (operand, product) = ((2, arena.values("operand")?), (3, arena.grad("operand")?));
        Ok(Self {
            evaluate: [
                pass("predict", &[samples, scratch, weights], rows.len()),
                pass("pull_back", &[samples, scratch, weights, gradient], WEIGHTS),
                pass("add_losses", &[scratch, weights, (3, &loss)], 1),
            ],
            multiply: [
                pass("perturb", &[samples, scratch, operand], rows.len()),
                pass("pull_back", &[samples, scratch, operand, product], WEIGHTS),
            ],
            fill_hessian: pass("hessian", &[samples, scratch, (3, &hessian)], WEIGHTS.pow(2) / 5),
            weights: arena.tensor("weights")?.clone(),
            operand: arena.tensor("operand")?.clone(),
            loss,
            hessian,
        })
    }

    /// The loss and gradient alone: enough for L-BFGS, and for Newton-CG by finite differences.
    pub fn first_order(&self) -> Problem<'static> {
        Problem::new([self.weights.clone()], &self.loss, recorder(&self.evaluate))
    }

    /// With the Hessian and its products too.
    pub fn second_order(&self) -> Problem<'static> {
        self.first_order()
            .with_hessian(&self.hessian, recorder(std::slice::from_ref(&self.fill_hessian)))
            .with_products([self.operand.clone()], recorder(&self.multiply))
    }
}
