//! The dense Newton direction, by a blocked `L D Lᵀ` factorization. matrix.wgsl has the layout.

use super::space::{DIRECTION, GRADIENT, LIBRARY, Space};
use super::{Newton, Problem, wgsl};
use crate::device::{Access, Dispatch, Slice, WORKING};
use crate::{Error, Result, wgpu};

const PANEL: u64 = 32;

pub(super) struct Factorization {
    options: Newton,
    status: wgpu::Buffer,
    vector: wgpu::Buffer,
    factor: Vec<Dispatch>,
    substitute: Vec<Dispatch>,
}

impl Factorization {
    pub fn new(space: &Space, problem: &Problem<'_>, options: Newton) -> Result<Self> {
        use Access::{Read, Uniform, Write};
        let gpu = &space.gpu;
        let Some((hessian, _)) = &problem.hessian else {
            let problem = "is missing; call `with_hessian`, or use `NewtonCg` or `Lbfgs`";
            return Err(Error::option("a problem for dense Newton", "hessian", problem));
        };
        let (hessian, first_word) = gpu.cover(hessian, || "the Hessian".into())?;
        let panels = problem.len().div_ceil(PANEL);
        let columns = panels * PANEL;
        let factors = gpu.zeros(columns * (columns + PANEL), crate::Dtype::F32)?;
        let (factors, _) = gpu.cover(&factors, || "the Hessian's factors".into())?;
        let status = gpu.allocate("the factorization's status", (1 + columns) * 8, WORKING)?;
        let vector = gpu.allocate("the Newton step", columns * 4, WORKING)?;

        let compile = |parts: &[&str]| {
            let source = [&[wgsl!("shared"), wgsl!("dense/matrix")], parts].concat().concat();
            gpu.kernel("dense Newton", &source, &[Uniform, Uniform, Write, Write, Write, Read])
        };
        let fill = compile(&[LIBRARY, wgsl!("dense/fill")])?;
        let pivot = compile(&[wgsl!("dense/pivot")])?;
        let panel = compile(&[wgsl!("dense/panel")])?;
        let update =
            compile(&[include_str!("../../shaders/lib/grid.wgsl"), wgsl!("dense/update")])?;
        let back = compile(&[wgsl!("dense/substitute")])?;

        let (mut factor, mut substitute) = (Vec::new(), Vec::new());
        for index in 0..panels {
            let shape = [problem.len() as u32, columns as u32, (index * PANEL) as u32, first_word];
            let bindings = [
                gpu.uniform(&shape)?,
                Slice::from(&space.controls_buffer),
                factors.clone(),
                Slice::from(&status),
                Slice::from(&vector),
                hessian.clone(),
            ];
            let bind = |kernel, workgroups| gpu.dispatch(kernel, &bindings, workgroups);
            // The panels of rows under this one's square, counting the gradient's.
            let below = panels - index;
            if index == 0 {
                factor.push(bind(&fill, columns)?);
            }
            factor.extend([bind(&pivot, 1)?, bind(&panel, below)?]);
            if below > 1 {
                factor.push(bind(&update, below * (below - 1))?);
            }
            substitute.push(bind(&back, index + 1)?);
        }
        substitute.reverse();
        Ok(Self { options, status, vector, factor, substitute })
    }

    pub async fn aim(&self, space: &mut Space, problem: &mut Problem<'_>) -> Result<bool> {
        if let Some((_, fill)) = &mut problem.hessian {
            fill.record(&mut space.encoder);
        }
        space.gather(GRADIENT, &self.vector);
        space.controls.indefinite = self.options.plain.into();
        let (mut factored, norm) = self.try_factor(space, 0.0).await?;
        let mut dampings = self.options.dampings(norm);
        while !factored && let Some(damping) = dampings.next() {
            (factored, _) = self.try_factor(space, damping).await?;
        }
        if factored {
            space.record(&self.substitute, 0);
            space.scatter(&self.vector, DIRECTION);
        }
        Ok(factored)
    }

    /// Whether every pivot was sound, and the Hessian's Frobenius norm.
    async fn try_factor(&self, space: &mut Space, damping: f64) -> Result<(bool, f64)> {
        space.controls.damping = damping as f32;
        space.encoder.clear_buffer(&self.status, 0, None);
        space.record(&self.factor, 0);
        let status = space.read(&[Slice::from(&self.status)]).await?;
        let squares: f64 = status[2..].iter().step_by(2).copied().map(f64::from).sum();
        Ok((status[0].to_bits() == 0, squares.sqrt()))
    }
}
