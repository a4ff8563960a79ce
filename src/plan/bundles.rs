//! Lets one dispatch serve several small windows, for callers who give each tensor its own buffers.
//! The windows share the bindings of the optimizer's buffers. Each keeps its own bank of bindings
//! for the caller's.

use super::{ByRole, Limits, Role, Span, Window};
use std::collections::HashMap;
use std::hash::Hash;

/// More banks would slow compiling, and software drivers, which run every bank's loads.
pub(crate) const MOST_BANKS: u32 = 8;
/// A larger binding has enough work to be worth a dispatch.
const SMALL_BINDING: u64 = 256 << 10;

impl<K, B: Copy + Eq> Window<K, B> {
    fn callers_bindings(&self) -> impl Iterator<Item = Span<B>> {
        Role::CALLERS.into_iter().filter_map(|role| self.bindings[role])
    }

    /// How many banks a kernel for such windows has room for.
    pub fn banks(&self, limits: &Limits) -> u32 {
        let banked = self.callers_bindings().count() as u32;
        // Measuring, which has no parameters, binds four tables. The other passes bind up to three.
        let tables = if self.homes[Role::Param].is_none() { 4 } else { 3 };
        let shared = self.bindings.iter().count() as u32 - banked + tables;
        (limits.storage_buffers.saturating_sub(shared) / banked.max(1)).clamp(1, MOST_BANKS)
    }
}

/// Adds `window` to `bundle` if it fits, and otherwise gives it back.
fn join<K, B: Copy + Eq>(
    bundle: &mut Vec<Window<K, B>>,
    window: Window<K, B>,
    most_tiles: u64,
    limits: &Limits,
) -> Option<Window<K, B>> {
    let shared = ByRole::from_fn(|role| {
        Some(bundle[0].bindings[role]?.union(window.bindings[role]?))
            .filter(|_| !Role::CALLERS.contains(&role))
    });
    let clashes = |span: Span<B>| window.callers_bindings().any(|other| span.overlaps(other));
    let fits = (bundle.len() as u32) < window.banks(limits)
        && bundle.iter().chain([&window]).map(|window| window.tiles).sum::<u64>() <= most_tiles
        && shared.iter().all(|(_, span)| span.size() <= limits.binding)
        && !bundle.iter().flat_map(Window::callers_bindings).any(clashes);
    if !fits {
        return Some(window);
    }
    bundle.push(window);
    for member in bundle {
        shared.iter().for_each(|(role, span)| member.bindings[role] = Some(span));
    }
    None
}

/// Groups `windows` into dispatches. A window's place in its bundle is its bank.
pub(crate) fn bundle<K: Copy + Eq + Hash, B: Copy + Eq + Hash>(
    windows: Vec<Window<K, B>>,
    most_tiles: u64,
    limits: &Limits,
) -> Vec<Vec<Window<K, B>>> {
    let (mut bundles, mut open) = (Vec::<Vec<_>>::new(), HashMap::new());
    for window in windows {
        let mut left = Some(window);
        if let Some(window) = left
            .take_if(|window| window.callers_bindings().all(|span| span.size() <= SMALL_BINDING))
        {
            let own_buffers = ByRole::from_fn(|role| {
                Some(window.bindings[role]?.buffer).filter(|_| !Role::CALLERS.contains(&role))
            });
            let latest =
                open.entry((window.key, window.homes, own_buffers)).or_insert(bundles.len());
            left = match bundles.get_mut(*latest) {
                Some(bundle) => join(bundle, window, most_tiles, limits),
                None => Some(window),
            };
            if left.is_some() {
                *latest = bundles.len();
            }
        }
        bundles.extend(left.map(|window| vec![window]));
    }
    bundles
}
