//! The problem on which Newton's methods are validated and timed.

use crate::device::{Access, Dispatch, WORKING, record};
use crate::newton::space::{LIBRARY, total};
use crate::newton::{Newton, Problem, wgsl};
use crate::plan::Limits;
use crate::reference::newton::Objective;
use crate::{Arena, Dtype, Error, Gpu, Result, Tensor, View};

/// The unknowns that one workgroup of pairs.wgsl takes.
const TILE: u64 = 2048;

/// The sum of `100 (y - x²)² + (1 - x)²` over neighbouring pairs of unknowns. Its minimum, of
/// zero, has every unknown at 1.
#[derive(Clone, Copy, Debug)]
pub struct Rosenbrock {
    /// Whether Hessian-vector products are offered, or left to finite differences.
    pub products: bool,
}

impl Rosenbrock {
    /// The problem on the GPU, over f32 tensors of even lengths. It has a Hessian if that is small
    /// enough for dense Newton.
    pub fn problem(self, gpu: &Gpu, unknowns: &[Tensor]) -> Result<Problem<'static>> {
        let limits = Limits::from(gpu.limits());
        let longest = ((limits.binding - limits.alignment) / 4 / TILE).max(1) * TILE;
        let mut parts = Vec::new();
        let (mut tiles, mut len) = (0, 0);
        for (index, tensor) in unknowns.iter().enumerate() {
            tensor.check()?;
            if tensor.grad.is_none() || !tensor.len().is_multiple_of(2) {
                return Err(Error::unsupported(
                    tensor.name(),
                    "needs a gradient, and an even length to form pairs",
                ));
            }
            for start in (0..tensor.len()).step_by(longest as usize) {
                let part_len = longest.min(tensor.len() - start);
                parts.push((index, start..start + part_len, tiles, len));
                (tiles, len) = (tiles + part_len.div_ceil(TILE), len + part_len);
            }
        }
        let partials = gpu.allocate("the loss's partial sums", tiles * 16, WORKING)?;

        // `outputs` are written part by part, unless there is a `matrix` for them all.
        let bind = |visit, outputs: &[Tensor], matrix: Option<&View>, with_operand: bool| {
            let source = [LIBRARY, wgsl!("rosenbrock/pairs"), visit].concat();
            let mut access = vec![Access::Uniform];
            access.resize(4 + usize::from(with_operand), Access::Write);
            let kernel = gpu.kernel("Rosenbrock's function", &source, &access)?;
            let mut dispatches = Vec::<Dispatch>::new();
            for (index, range, first_tile, first) in parts.iter().cloned() {
                let part = |view: &View| view.slice(range.clone());
                let output = matrix.cloned().or(outputs[index].grad().map(part));
                let operand = with_operand.then(|| part(outputs[index].values()));
                let part_len = range.end - range.start;
                let mut shape = [part_len / 2, first_tile, first, len, 0, 0, 0].map(|n| n as u32);
                let mut bindings = vec![(&partials).into()];
                let views = [Some(part(unknowns[index].values())), output, operand];
                for (view, first_word) in views.iter().flatten().zip(&mut shape[4..]) {
                    let (binding, first) = gpu.cover(view, || "a view of the problem".into())?;
                    *first_word = first;
                    bindings.push(binding);
                }
                bindings.insert(0, gpu.uniform(&shape)?);
                dispatches.push(gpu.dispatch(&kernel, &bindings, part_len.div_ceil(TILE))?);
            }
            Ok::<_, Error>(dispatches)
        };
        let recorder = |dispatches: Vec<Dispatch>| {
            move |encoder: &mut _| {
                record(encoder, &dispatches);
            }
        };

        let loss = gpu.zeros(1, Dtype::F32)?;
        let mut evaluate = bind(wgsl!("rosenbrock/evaluate"), unknowns, None, false)?;
        evaluate.push(total(gpu, &partials, tiles, &loss.buffer, 0..1)?);
        let mut problem = Problem::new(unknowns.to_vec(), &loss, recorder(evaluate));
        if len <= Newton::MAX_UNKNOWNS {
            let hessian = gpu.zeros(len * len, Dtype::F32)?;
            let fill = bind(wgsl!("rosenbrock/hessian"), unknowns, Some(&hessian), false)?;
            problem = problem.with_hessian(&hessian, recorder(fill));
        }
        if self.products {
            let shapes = unknowns.iter().map(|tensor| (tensor.name(), tensor.shape()));
            let operands = Arena::new(gpu, shapes)?.tensors();
            let multiply = bind(wgsl!("rosenbrock/product"), &operands, None, true)?;
            problem = problem.with_products(operands, recorder(multiply));
        }
        Ok(problem)
    }
}

/// Each pair's 2 × 2 block of the Hessian, row by row.
fn blocks(unknowns: &[f64]) -> impl Iterator<Item = [f64; 4]> {
    let block =
        |&[x, y]: &[f64; 2]| [1200.0 * x * x - 400.0 * y + 2.0, -400.0 * x, -400.0 * x, 200.0];
    unknowns.as_chunks().0.iter().map(block)
}

impl Objective for Rosenbrock {
    fn evaluate(&self, unknowns: &[f64]) -> (f64, Vec<f64>) {
        let (mut loss, mut gradient) = (0.0, Vec::new());
        for [x, y] in unknowns.as_chunks().0 {
            let valley = y - x * x;
            loss += 100.0 * valley * valley + (1.0 - x).powi(2);
            gradient.extend([-400.0 * x * valley - 2.0 * (1.0 - x), 200.0 * valley]);
        }
        (loss, gradient)
    }

    fn hessian(&self, unknowns: &[f64]) -> Option<Vec<f64>> {
        let n = unknowns.len();
        let mut hessian = vec![0.0; n * n];
        for (corner, block) in (0..).step_by(2 * (n + 1)).zip(blocks(unknowns)) {
            hessian[corner..][..2].copy_from_slice(&block[..2]);
            hessian[corner + n..][..2].copy_from_slice(&block[2..]);
        }
        Some(hessian)
    }

    fn product(&self, unknowns: &[f64], v: &[f64]) -> Option<Vec<f64>> {
        let pairs = blocks(unknowns).zip(v.as_chunks().0);
        let product = pairs.flat_map(|([a, b, c, d], [u, v])| [a * u + b * v, c * u + d * v]);
        self.products.then(|| product.collect())
    }
}
