//! What the caller wants minimized.

use crate::tensor::check_disjoint;
use crate::wgpu::WasmNotSend;
use crate::{Dtype, Error, Result, Tensor, View, wgpu};

trait Code: FnMut(&mut wgpu::CommandEncoder) + WasmNotSend {}

impl<F: FnMut(&mut wgpu::CommandEncoder) + WasmNotSend> Code for F {}

/// The caller's code, and how often this run has called it.
pub(super) struct Recorder<'a> {
    code: Box<dyn Code + 'a>,
    pub calls: u64,
}

impl<'a> Recorder<'a> {
    fn new(code: impl Code + 'a) -> Self {
        Self { code: Box::new(code), calls: 0 }
    }

    pub fn record(&mut self, encoder: &mut wgpu::CommandEncoder) {
        (self.code)(encoder);
        self.calls += 1;
    }
}

/// Unknowns, and your code that records work on them.
///
/// That code only records into the encoder that it is given. It must give the same answer for the
/// same values, so use the whole data set rather than random batches. Hessians and products are
/// asked for only at the values of the last evaluation, and may reuse what it left in your buffers.
pub struct Problem<'a> {
    pub(super) unknowns: Vec<Tensor>,
    pub(super) loss: View,
    pub(super) evaluate: Recorder<'a>,
    pub(super) hessian: Option<(View, Recorder<'a>)>,
    pub(super) products: Option<(Vec<Tensor>, Recorder<'a>)>,
}

impl<'a> Problem<'a> {
    /// `evaluate` records work that reads the values of `unknowns`, and overwrites their gradients
    /// and the one element of `loss`. Everything is f32, and `loss` needs the `COPY_SRC` usage.
    pub fn new(
        unknowns: impl IntoIterator<Item = Tensor>,
        loss: &View,
        evaluate: impl FnMut(&mut wgpu::CommandEncoder) + WasmNotSend + 'a,
    ) -> Self {
        Self {
            unknowns: unknowns.into_iter().collect(),
            loss: loss.clone(),
            evaluate: Recorder::new(evaluate),
            hessian: None,
            products: None,
        }
    }

    /// For [`Newton`](super::Newton): `fill` records work that writes the n × n Hessian to `hessian`
    /// row by row, with the tensors' elements in order. Only the upper triangle is read.
    #[must_use]
    pub fn with_hessian(
        self,
        hessian: &View,
        fill: impl FnMut(&mut wgpu::CommandEncoder) + WasmNotSend + 'a,
    ) -> Self {
        Self { hessian: Some((hessian.clone(), Recorder::new(fill))), ..self }
    }

    /// For [`NewtonCg`](super::NewtonCg): `multiply` records work that reads a vector `v` from the
    /// values of `operands` and writes `Hv` to their gradients. They match the unknowns in number
    /// and length, as those of a second [`Arena`](crate::Arena) of the same shapes do.
    #[must_use]
    pub fn with_products(
        self,
        operands: impl IntoIterator<Item = Tensor>,
        multiply: impl FnMut(&mut wgpu::CommandEncoder) + WasmNotSend + 'a,
    ) -> Self {
        Self { products: Some((operands.into_iter().collect(), Recorder::new(multiply))), ..self }
    }

    pub(super) fn len(&self) -> u64 {
        self.unknowns.iter().fold(0, |sum, tensor| sum.saturating_add(tensor.len()))
    }

    /// The code for the Hessian and for its products, where given.
    pub(super) fn second_order(&mut self) -> impl Iterator<Item = &mut Recorder<'a>> {
        let products = self.products.iter_mut().map(|(_, multiply)| multiply);
        self.hessian.iter_mut().map(|(_, fill)| fill).chain(products)
    }

    pub(super) fn check(&self) -> Result<()> {
        let len = self.len();
        if len == 0 {
            let problem = "is empty; give at least one tensor with an element";
            return Err(Error::option("Problem", "unknowns", problem));
        }
        let mut others = vec![plain_view("loss", &self.loss, 1, wgpu::BufferUsages::COPY_SRC)?];
        if let Some((hessian, _)) = &self.hessian {
            let usage = wgpu::BufferUsages::STORAGE;
            others.push(plain_view("Hessian", hessian, len.saturating_mul(len), usage)?);
        }
        let operands = self.products.as_ref().map_or(&[][..], |(operands, _)| operands);
        if self.products.is_some() && operands.len() != self.unknowns.len() {
            return Err(Error::LengthMismatch {
                what: "the list of operands for products".into(),
                expected: self.unknowns.len() as u64,
                found: operands.len() as u64,
            });
        }
        for (operand, unknown) in operands.iter().zip(&self.unknowns) {
            operand.values.check_len(unknown.len(), || unknown.describe("operand for products"))?;
        }
        self.unknowns.iter().chain(operands).try_for_each(check_tensor)?;
        check_disjoint(self.unknowns.iter().chain(operands).chain(&others))
    }
}

impl std::fmt::Debug for Problem<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Problem").field("unknowns", &self.unknowns).finish_non_exhaustive()
    }
}

const NEEDS_F32: &str = "is not f32, which Newton's methods need; give them f32 views";

/// Checks a view that is no tensor, and dresses it as one to be checked for overlaps.
fn plain_view(name: &str, view: &View, len: u64, usage: wgpu::BufferUsages) -> Result<Tensor> {
    view.check_len(len, || format!("the {name}"))?;
    view.check(usage, || format!("the {name}"))?;
    match view.dtype {
        Dtype::F32 => Ok(Tensor::new(name, &[], view.clone(), None)),
        _ => Err(Error::unsupported(name, NEEDS_F32)),
    }
}

fn check_tensor(tensor: &Tensor) -> Result<()> {
    tensor.check()?;
    let extras = tensor.output.is_some() || tensor.rows.is_some() || tensor.column_rates.is_some();
    let reason = match &tensor.grad {
        None => "has no gradient; give it one, or leave it out of the problem",
        Some(grad) if grad.dtype != Dtype::F32 || tensor.values.dtype != Dtype::F32 => NEEDS_F32,
        Some(_) if extras => {
            "has a copy, a destination, picked rows or column rates, which Newton's methods cannot honour; leave them out"
        }
        Some(_) => return Ok(()),
    };
    Err(Error::unsupported(tensor.name(), reason))
}
