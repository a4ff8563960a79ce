//! Packs pieces of tensors into windows: sets of bindings, each within the device's limit, that one
//! dispatch can serve.

use super::Limits;
use std::collections::HashMap;
use std::hash::Hash;
use std::ops::{Index, IndexMut};

/// What a kernel finds in a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Param,
    Grad,
    /// A copy or a destination.
    Output,
    State,
    Scales,
    Average,
    Input,
    Side,
}

impl Role {
    pub const ALL: [Self; 8] = [
        Self::Param,
        Self::Grad,
        Self::Output,
        Self::State,
        Self::Scales,
        Self::Average,
        Self::Input,
        Self::Side,
    ];
    /// The roles that lie in the caller's buffers, and so may share one.
    pub const CALLERS: [Self; 3] = [Self::Param, Self::Grad, Self::Output];
}

/// At most one `T` for each role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ByRole<T>([Option<T>; 8]);

impl<T: Copy> ByRole<T> {
    pub fn from_fn(make: impl FnMut(Role) -> Option<T>) -> Self {
        Self(Role::ALL.map(make))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Role, T)> {
        Role::ALL.into_iter().filter_map(|role| Some((role, self[role]?)))
    }
}

impl<T> Index<Role> for ByRole<T> {
    type Output = Option<T>;

    fn index(&self, role: Role) -> &Option<T> {
        &self.0[role as usize]
    }
}

impl<T> IndexMut<Role> for ByRole<T> {
    fn index_mut(&mut self, role: Role) -> &mut Option<T> {
        &mut self.0[role as usize]
    }
}

/// Bytes of the buffer `B`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span<B> {
    pub buffer: B,
    pub start: u64,
    pub end: u64,
}

impl<B: Copy + Eq> Span<B> {
    pub(super) fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end), ..self }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.buffer == other.buffer && self.start < other.end && other.start < self.end
    }

    pub fn size(self) -> u64 {
        self.end - self.start
    }
}

/// Work that must be served by one window. Its spans in the caller's buffers are no larger than
/// [`Limits::piece`].
#[derive(Clone, Debug)]
pub(crate) struct Piece<K, B> {
    /// Only pieces with equal keys share a window.
    pub key: K,
    pub spans: ByRole<Span<B>>,
    pub tiles: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Window<K, B> {
    pub key: K,
    /// The role through whose binding each role is reached. Browsers reject writable bindings that
    /// overlap, so roles that lie close together in one buffer share a binding.
    pub homes: ByRole<Role>,
    /// One for each role that is a home.
    pub bindings: ByRole<Span<B>>,
    pub pieces: Vec<usize>,
    pub tiles: u64,
}

impl<K, B: Copy + Eq> Window<K, B> {
    /// The binding through which `role` is reached.
    pub fn binding(&self, role: Role) -> Option<Span<B>> {
        self.bindings[self.homes[role]?]
    }

    /// The index in its binding of the first word of `span`.
    pub fn word_of(&self, role: Role, span: Span<B>) -> u32 {
        self.binding(role).map_or(0, |binding| ((span.start - binding.start) / 4) as u32)
    }

    fn take(
        &mut self,
        wanted: &ByRole<Span<B>>,
        tiles: u64,
        most_tiles: u64,
        limits: &Limits,
    ) -> bool {
        let grown = ByRole::from_fn(|role| Some(self.bindings[role]?.union(wanted[role]?)));
        let [param, grad, output] = Role::CALLERS.map(|role| grown[role]);
        let clash = |a: Option<Span<B>>, b| a.zip(b).is_some_and(|(a, b)| a.overlaps(b));
        let fits = self.tiles + tiles <= most_tiles
            && grown.iter().all(|(_, span)| span.size() <= limits.binding)
            && !(clash(param, grad) || clash(param, output) || clash(grad, output));
        if fits {
            (self.bindings, self.tiles) = (grown, self.tiles + tiles);
        }
        fits
    }
}

/// The homes and bindings of a window that holds one piece.
fn alone<B: Copy + Eq>(
    spans: &ByRole<Span<B>>,
    limits: &Limits,
) -> (ByRole<Role>, ByRole<Span<B>>) {
    let mut homes = ByRole::from_fn(|role| spans[role].map(|_| role));
    let mut bindings = ByRole::from_fn(|role| {
        spans[role].map(|span| Span { start: span.start - span.start % limits.alignment, ..span })
    });
    // Two rounds, since a merged binding may come to overlap a third.
    for (home, guest) in [(0, 1), (0, 2), (1, 2), (0, 1)]
        .map(|(home, guest)| (Role::CALLERS[home], Role::CALLERS[guest]))
    {
        if let (Some(a), Some(b)) = (bindings[home], bindings[guest])
            && a.buffer == b.buffer
            && (a.overlaps(b) || a.union(b).size() <= limits.binding / 2)
        {
            (bindings[home], bindings[guest]) = (Some(a.union(b)), None);
            homes = ByRole::from_fn(|role| {
                homes[role].map(|old| if old == guest { home } else { old })
            });
        }
    }
    (homes, bindings)
}

/// Puts each piece in the first of the latest few windows that has room, or else in a new one.
pub(crate) fn pack<K: Copy + Eq + Hash, B: Copy + Eq + Hash>(
    pieces: &[Piece<K, B>],
    most_tiles: u64,
    limits: &Limits,
) -> Vec<Window<K, B>> {
    const OPEN_WINDOWS: usize = 16;
    let mut windows: Vec<Window<K, B>> = Vec::new();
    let mut kinds = HashMap::new();
    let mut windows_of_kind: Vec<Vec<usize>> = Vec::new();
    let mut latest = None;
    for (index, piece) in pieces.iter().enumerate() {
        let (homes, bindings) = alone(&piece.spans, limits);
        let kind =
            (piece.key, homes, ByRole::from_fn(|role| bindings[role].map(|span| span.buffer)));
        // Neighbours are nearly always of one kind, and comparing is cheaper than hashing.
        let number = match latest {
            Some((latest_kind, number)) if latest_kind == kind => number,
            _ => *kinds.entry(kind).or_insert_with(|| {
                windows_of_kind.push(Vec::new());
                windows_of_kind.len() - 1
            }),
        };
        latest = Some((kind, number));
        let mut open = windows_of_kind[number].iter().rev().take(OPEN_WINDOWS);
        match open.find(|&&window| windows[window].take(&bindings, piece.tiles, most_tiles, limits))
        {
            Some(&window) => windows[window].pieces.push(index),
            None => {
                windows_of_kind[number].push(windows.len());
                windows.push(Window {
                    key: piece.key,
                    homes,
                    bindings,
                    pieces: vec![index],
                    tiles: piece.tiles,
                });
            }
        }
    }
    windows
}
