//! The methods and their options, which the GPU solvers and the reference share.

use crate::{Error, Result};

/// Newton's method with the whole Hessian, factored on the GPU as `L D Lᵀ`.
///
/// Where the Hessian is not positive definite, a multiple of the identity is added: about a
/// millionth of its norm, and ten times more until it is. A line search then picks the step's length.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Newton {
    /// Takes `x -= H⁻¹g` as it is, with no damping and no search. It heads for the nearest point of
    /// zero gradient, saddles and maxima included, and may diverge. Default: `false`.
    pub plain: bool,
}

impl Newton {
    /// The most unknowns that this method takes.
    pub const MAX_UNKNOWNS: u64 = 4096;

    /// What to add to the diagonal, in turn, once the Hessian alone has failed. `norm` is its
    /// Frobenius norm, which bounds every eigenvalue.
    pub(crate) fn dampings(self, norm: f64) -> impl Iterator<Item = f64> {
        let helps = !self.plain && norm.is_finite() && norm > 0.0;
        (-6..=0).filter(move |_| helps).map(move |power| 1.1 * norm * 10f64.powi(power))
    }
}

/// Newton's method with `H d = -g` solved roughly by conjugate gradients, from products `Hv`.
///
/// On meeting negative curvature, it takes one step downhill along that vector and ends the solve.
/// A problem [without products](super::Problem::with_products) gets them from forward differences,
/// at one evaluation each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NewtonCg {
    /// The most products in one iteration. Default: 200.
    pub max_products: u32,
    /// A solve ends when its residual is this share of the gradient's norm. The share shrinks as
    /// the gradient does, to the square root of its norm over its first norm. Default: 0.1.
    pub forcing: f64,
    /// How many products are recorded before asking whether the solve has ended. It changes no
    /// result: more of them save waiting, and waste those after the end. Default: 4.
    pub products_per_readback: u32,
}

impl Default for NewtonCg {
    fn default() -> Self {
        Self { max_products: 200, forcing: 0.1, products_per_readback: 4 }
    }
}

impl NewtonCg {
    /// The squared residual at which a solve ends.
    pub(crate) fn residual_goal(self, gradient_norm: f64, first_norm: f64) -> f64 {
        (self.forcing.min((gradient_norm / first_norm).sqrt()) * gradient_norm).powi(2)
    }
}

/// Limited-memory BFGS (Liu and Nocedal, 1989), which learns curvature from the last few steps.
///
/// An iteration reads the history twice, in a number of dispatches that does not depend on `pairs`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lbfgs {
    /// How many steps are remembered, each as two vectors. Default: 10.
    pub pairs: u32,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self { pairs: 10 }
    }
}

impl Lbfgs {
    /// The longest history.
    pub const MAX_PAIRS: u32 = 32;
}

/// One of the methods. Each converts into it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Method {
    /// Dense Newton.
    Newton(Newton),
    /// Matrix-free Newton.
    NewtonCg(NewtonCg),
    /// Quasi-Newton.
    Lbfgs(Lbfgs),
}

impl From<Newton> for Method {
    fn from(options: Newton) -> Self {
        Self::Newton(options)
    }
}

impl From<NewtonCg> for Method {
    fn from(options: NewtonCg) -> Self {
        Self::NewtonCg(options)
    }
}

impl From<Lbfgs> for Method {
    fn from(options: Lbfgs) -> Self {
        Self::Lbfgs(options)
    }
}

impl Method {
    /// The method's usual name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Newton(_) => "Newton",
            Self::NewtonCg(_) => "Newton-CG",
            Self::Lbfgs(_) => "L-BFGS",
        }
    }

    pub(crate) fn check(self, unknowns: u64) -> Result<()> {
        let require = |holds, option, range: &str| match holds {
            true => Ok(()),
            false => Err(Error::option(self.name(), option, format!("must be {range}"))),
        };
        match self {
            Self::Newton(_) => Error::check_limit(
                || "the number of unknowns for dense Newton".into(),
                unknowns,
                Newton::MAX_UNKNOWNS,
                "use `NewtonCg`, which needs no matrix, or `Lbfgs`",
            ),
            Self::NewtonCg(NewtonCg { max_products, forcing, products_per_readback }) => {
                require(max_products > 0, "max_products", "at least 1")?;
                require(products_per_readback > 0, "products_per_readback", "at least 1")?;
                require((0.0..1.0).contains(&forcing), "forcing", "at least 0 and less than 1")
            }
            Self::Lbfgs(Lbfgs { pairs }) => {
                let most = Lbfgs::MAX_PAIRS;
                require((1..=most).contains(&pairs), "pairs", &format!("from 1 to {most}"))
            }
        }
    }
}

/// When a run ends. The first condition that holds ends it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stopping {
    /// The most iterations. Default: 1,000.
    pub max_iterations: u32,
    /// No element of the gradient is larger than this in magnitude. Default: 1e-7.
    pub gradient_tolerance: f64,
    /// Two iterations in a row each changed the loss by at most this share of it. Slopes reveal
    /// changes that an f32 loss cannot show, so it may be below f32's epsilon. Default: 1e-9.
    pub loss_tolerance: f64,
}

impl Default for Stopping {
    fn default() -> Self {
        Self { max_iterations: 1000, gradient_tolerance: 1e-7, loss_tolerance: 1e-9 }
    }
}

impl Stopping {
    pub(crate) fn check(self) -> Result<()> {
        let Self { gradient_tolerance, loss_tolerance, .. } = self;
        for (option, value) in
            [("gradient_tolerance", gradient_tolerance), ("loss_tolerance", loss_tolerance)]
        {
            if !(value.is_finite() && value >= 0.0) {
                let problem = format!("is {value}; use a finite number, 0 or more");
                return Err(Error::option("Stopping", option, problem));
            }
        }
        Ok(())
    }
}
