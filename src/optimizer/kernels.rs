//! Compiles the optimizer's kernels on demand, and binds them.

use super::Optimizer;
use crate::device::{Dispatch, Kernel, Slice};
use crate::plan::Window;
use crate::shader::{Binding, MatrixPass, Source, TilePass, Variant};
use crate::{Result, wgpu};
use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Mutex, PoisonError};

/// Names a kernel, by the index of its class or its family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum KernelKey {
    Tile { class: usize, pass: TilePass, variant: Variant },
    FactorSums { class: usize },
    Prepare { family: usize },
    Norms { family: usize, team_size: u64 },
    FactorFold { family: usize, scales_rows: bool },
    Matrix { family: usize, pass: MatrixPass },
}

/// Spares a rebinding the work of composing any source again.
#[derive(Debug, Default)]
pub(super) struct Kernels(Mutex<HashMap<KernelKey, (Kernel, Vec<Binding>)>>);

impl Optimizer {
    fn source(&self, key: KernelKey) -> Source {
        let rule = |family: usize| &self.families[family].rule;
        match key {
            KernelKey::Tile { class, pass, variant } => {
                self.classes[class].tile_kernel(pass, variant)
            }
            KernelKey::FactorSums { class } => self.classes[class].factor_sums(),
            KernelKey::Prepare { family } => {
                rule(family).prepare((family == 0).then(|| (&self.recipe.stages).into()))
            }
            KernelKey::Norms { family, team_size } => rule(family).norms(team_size),
            KernelKey::FactorFold { family, scales_rows } => rule(family).factor_fold(scales_rows),
            KernelKey::Matrix { family, pass } => rule(family).matrix(pass),
        }
    }

    /// Binds a kernel of `family`. `particular` gives the bindings that are not the optimizer's or
    /// the family's own.
    pub(super) fn dispatch(
        &self,
        key: KernelKey,
        family: usize,
        workgroups: u64,
        particular: impl Fn(Binding) -> Option<Slice>,
    ) -> Result<Dispatch> {
        let mut kernels = self.kernels.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (kernel, bindings) = match kernels.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let source = self.source(key);
                source.check()?;
                let (bindings, accesses): (_, Vec<_>) = source.bindings.into_iter().unzip();
                unknown.insert((self.gpu.kernel(source.label, &source.text, &accesses)?, bindings))
            }
        };
        let common = |binding| match binding {
            Binding::Control => Slice::from(&self.control),
            Binding::FirstBad => Slice::from(&self.first_bad),
            Binding::Partials => self.sums.gradient.clone(),
            Binding::Probed => self.sums.probed.clone(),
            Binding::Counters => self.families[family].counters.clone(),
            Binding::Records => self.families[family].records.clone(),
            Binding::Members => self.cache.members[family].clone(),
            other => unreachable!("{key:?} needs its caller to bind {other:?}"),
        };
        let slices: Vec<_> = bindings
            .iter()
            .map(|&binding| particular(binding).unwrap_or_else(|| common(binding)))
            .collect();
        self.gpu.dispatch(kernel, &slices, workgroups)
    }
}

/// The bindings that a window and its table provide.
pub(super) fn of_window<K>(
    window: &Window<K, &wgpu::Buffer>,
    table: &Slice,
    binding: Binding,
) -> Option<Slice> {
    match binding {
        Binding::Arguments => Some(table.clone()),
        Binding::Role(role) => window.binding(role).map(|span| Slice {
            buffer: span.buffer.clone(),
            offset: span.start,
            size: span.size(),
        }),
        _ => None,
    }
}
