//! What a rule tells the library about itself.

use crate::{Error, Quantity, Result};
use std::borrow::Cow;

/// Per-tensor numbers that a rule may keep between steps.
pub(crate) const MOST_SCALARS: usize = 3;

/// A rule's WGSL, options and state. Built-in rules and your own are described alike.
///
/// Each option becomes a field of the WGSL struct `Options`, each state a `vec4f` field of `State`,
/// and each switch a `const`. The WGSL must define `update`, which returns four new parameters:
///
/// ```wgsl
/// fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f
/// ```
///
/// `g` is already unscaled and clipped, and `lr` includes the schedule and the column rates. The WGSL
/// may also define `prepare`, which runs once for each tensor and step, before `update`:
///
/// ```wgsl
/// fn prepare(o: ptr<function, Options>, t: TensorStep)  // t.step from 1, t.rows, t.columns
/// ```
///
/// `docs/adding-a-rule.md` lists the helper functions that it can call.
#[derive(Clone, Debug)]
#[must_use]
pub struct Definition {
    pub(crate) program: Program,
    pub(crate) lr: f64,
    /// The words of the WGSL struct `Options`, up to the fields that the GPU fills.
    pub(crate) values: Vec<f32>,
    pub(crate) newton_schulz_steps: u32,
    /// The first option that is out of range, and how.
    problem: Option<(&'static str, String)>,
}

/// The part of a definition that is compiled. Numeric options are not in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Program {
    pub name: &'static str,
    pub wgsl: Cow<'static, str>,
    pub options: Vec<Field>,
    pub derived: Vec<&'static str>,
    pub scalars: Vec<&'static str>,
    pub switches: Vec<(&'static str, bool)>,
    pub slots: Vec<Slot>,
    pub input: Option<&'static str>,
    pub factored: Option<&'static str>,
    pub gradient_limit_bits: u32,
    pub maximize: bool,
    pub starts: bool,
    pub probes: bool,
    pub evaluates: bool,
    pub orthogonalizes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Field {
    pub name: &'static str,
    pub is_decay: bool,
}

/// One number of state for each parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot {
    pub name: &'static str,
    pub quantity: Quantity,
    /// A slot that is not held reads as zero and takes no memory.
    pub held: bool,
}

/// `ln(rate)`, kept finite at 0 so that a shader can multiply it by any step count.
pub(crate) fn decay_ln(rate: f64) -> f64 {
    rate.ln().max(-100.0)
}

impl Definition {
    /// Starts a definition. `name` identifies the rule in checkpoints and errors.
    pub fn new(name: &'static str, wgsl: impl Into<Cow<'static, str>>, lr: f64) -> Self {
        let program = Program {
            name,
            wgsl: wgsl.into(),
            options: Vec::new(),
            derived: Vec::new(),
            scalars: Vec::new(),
            switches: Vec::new(),
            slots: Vec::new(),
            input: None,
            factored: None,
            gradient_limit_bits: 1e18f32.to_bits(),
            maximize: false,
            starts: false,
            probes: false,
            evaluates: false,
            orthogonalizes: false,
        };
        Self { program, lr, values: Vec::new(), newton_schulz_steps: 0, problem: None }
            .non_negative("lr", lr)
    }

    /// An `f32` option that may be any finite number.
    pub fn number(mut self, name: &'static str, value: f64) -> Self {
        self.program.options.push(Field { name, is_decay: false });
        self.values.push(value as f32);
        self.in_range(name, value, (value as f32).is_finite(), "a finite number")
    }

    /// An `f32` option that may not be negative.
    pub fn non_negative(self, name: &'static str, value: f64) -> Self {
        self.number(name, value).in_range(name, value, value >= 0.0, "0 or more")
    }

    /// A decay rate in `[0, 1)`, such as a beta. In WGSL it is a `Decay`, for `blend` and
    /// `bias_correction`: `1 - rate` formed in f32 would lose two digits.
    pub fn decay(mut self, name: &'static str, rate: f64) -> Self {
        self.program.options.push(Field { name, is_decay: true });
        self.values.extend([(1.0 - rate) as f32, decay_ln(rate) as f32]);
        self.in_range(name, rate, (0.0..1.0).contains(&rate), "a value in [0, 1)")
    }

    /// An `f32` field of `Options` that `prepare` fills.
    pub fn derived(mut self, name: &'static str) -> Self {
        self.program.derived.push(name);
        self
    }

    /// As [`derived`](Self::derived), but kept from step to step and in checkpoints. It starts at
    /// zero. A rule may have three.
    pub fn scalar_state(mut self, name: &'static str) -> Self {
        self.program.scalars.push(name);
        let fits = self.program.scalars.len() <= MOST_SCALARS;
        self.require(fits, name, "is one scalar state too many; a rule may keep three")
    }

    /// A `const` of type `bool`. It cannot change once the optimizer is built.
    pub fn switch(mut self, name: &'static str, on: bool) -> Self {
        self.program.switches.push((name, on));
        self
    }

    /// One number of state for each parameter, starting at zero.
    pub fn state(self, name: &'static str, quantity: Quantity) -> Self {
        self.state_if(true, name, quantity)
    }

    /// State that takes memory only when it is `needed`, and otherwise reads as zero.
    pub fn state_if(mut self, needed: bool, name: &'static str, quantity: Quantity) -> Self {
        self.program.slots.push(Slot { name, quantity, held: needed });
        self
    }

    /// A field of `State` that the rule only reads. The caller fills it through
    /// [`Optimizer::input`](crate::Optimizer::input).
    pub fn input(mut self, name: &'static str) -> Self {
        self.program.input = Some(name);
        self
    }

    /// Negates the gradient before the rule sees it.
    pub fn maximize(mut self, on: bool) -> Self {
        self.program.maximize = on;
        self
    }

    /// The size at which a checked step caps each gradient, so that the rule cannot overflow. The
    /// default, 1e18, suits a rule that squares it.
    pub fn gradient_limit(mut self, limit: f32) -> Self {
        self.program.gradient_limit_bits = limit.to_bits();
        self.in_range(
            "gradient_limit",
            limit.into(),
            limit.is_normal() && limit > 0.0,
            "a positive number",
        )
    }

    /// The state does not start at zero. The WGSL defines
    /// `fn start(p: vec4f, lr: vec4f, s: ptr<function, State>, o: Options)`.
    pub fn with_start(mut self) -> Self {
        self.program.starts = true;
        self
    }

    /// When `needed`, `update` gets two norms over the whole tensor in `o.norms.first` and
    /// `o.norms.second`, and the number of elements in `o.norms.count`. They take one more read.
    /// The WGSL returns their terms from
    /// `fn probe(p: vec4f, g: vec4f, s: ptr<function, State>, o: Options) -> mat2x4f`,
    /// whose changes to `s` are discarded.
    pub fn with_norms_if(mut self, needed: bool) -> Self {
        self.program.probes = needed;
        self
    }

    /// The rule evaluates other weights than it trains. The WGSL converts between them with
    /// `fn evaluation_weights(p: vec4f, s: State, o: Options) -> vec4f` and its inverse,
    /// `training_weights`.
    pub fn with_evaluation_weights(mut self) -> Self {
        self.program.evaluates = true;
        self
    }

    /// A running mean of squared gradients. For a tensor of two or more dimensions it is kept as
    /// row and column means, `FACTORED` is true, and `s.name` is their read-only estimate. `prepare`
    /// sets `o.factor_weight`, the share of the new gradient. `floor` bounds the estimate's divisor.
    pub fn factored_state(mut self, name: &'static str, floor: f64) -> Self {
        self.program.factored = Some(name);
        self.state(name, Quantity::NonNegative)
            .non_negative("factor_floor", floor)
            .derived("factor_weight")
    }

    /// For matrices only. The first term of `probe` is divided by its norm (at least `eps`), taken
    /// through `steps` Newton-Schulz iterations, and given to `update` as `s.orthogonal`.
    pub fn orthogonalized(mut self, (a, b, c): (f64, f64, f64), steps: u32, eps: f64) -> Self {
        self.program.orthogonalizes = true;
        self.newton_schulz_steps = steps;
        self.with_norms_if(true)
            .number("ns_a", a)
            .number("ns_b", b)
            .number("ns_c", c)
            .non_negative("ns_eps", eps)
            .in_range("ns_steps", steps.into(), steps < 100, "fewer than 100")
    }

    /// Refuses the options unless `holds`. The error reads "option `option` of the rule `problem`".
    pub fn require(mut self, holds: bool, option: &'static str, problem: &str) -> Self {
        if !holds {
            self.problem.get_or_insert_with(|| (option, problem.into()));
        }
        self
    }

    pub(crate) fn in_range(
        self,
        option: &'static str,
        value: f64,
        holds: bool,
        range: &str,
    ) -> Self {
        if holds { self } else { self.require(false, option, &format!("is {value}; use {range}")) }
    }

    /// The definition, if its options are in range.
    pub(crate) fn checked(self, group: &str) -> Result<Self> {
        match self.problem {
            Some((option, problem)) => {
                Err(Error::option(self.program.owner(group), option, problem))
            }
            None => Ok(self),
        }
    }
}

impl Program {
    fn owner(&self, group: &str) -> String {
        format!("{} in group {group:?}", self.name)
    }

    /// Checks that the rule is defined for such a tensor.
    pub fn check_suits(&self, tensor: &str, shape: &[usize], picks_rows: bool) -> Result<()> {
        let refuse = |reason: String| {
            Err(Error::unsupported(
                tensor,
                format!("{reason}; put it in a group with another rule"),
            ))
        };
        if self.orthogonalizes && shape.len() != 2 {
            return refuse(format!("has the shape {shape:?}, and {} is for matrices", self.name));
        }
        if picks_rows && (self.orthogonalizes || (self.factored.is_some() && shape.len() >= 2)) {
            return refuse(format!("picks rows, but {} mixes all rows", self.name));
        }
        Ok(())
    }

    /// Checks that kernels compiled for `self`, and its state, can run `new`.
    pub fn check_serves(&self, new: &Self, group: &str) -> Result<()> {
        let refuse =
            |option: &str, problem: &str| Err(Error::option(self.owner(group), option, problem));
        let fixed = "cannot change once the optimizer is built; build another";
        if self.name != new.name {
            return refuse("rule", &format!("would become {}, but {fixed}", new.name));
        }
        if let Some(((name, _), _)) =
            self.switches.iter().zip(&new.switches).find(|(old, new)| old != new)
        {
            return refuse(&name.to_lowercase(), fixed);
        }
        if self.maximize != new.maximize {
            return refuse("maximize", fixed);
        }
        if let Some((slot, _)) =
            self.slots.iter().zip(&new.slots).find(|(old, new)| new.held && !old.held)
        {
            return refuse(
                slot.name,
                "was not allocated, as its option was 0 at first; build with a nonzero value, which may later be 0 and back",
            );
        }
        let names = |program: &Self| {
            program.slots.iter().map(|slot| (slot.name, slot.quantity)).collect::<Vec<_>>()
        };
        if names(self) != names(new) || *self != (Self { slots: self.slots.clone(), ..new.clone() })
        {
            return refuse("definition", fixed);
        }
        Ok(())
    }
}
