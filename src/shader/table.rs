//! The entries of a table of tiles. Each holds only the words that its kernels read, in whole
//! 16-byte vectors, so that a thread fetches it in one or two loads.

use super::accessors::role_name;
use super::{Class, SMALL_WORKGROUP};
use crate::plan::{ByRole, Role};

/// What a window adds to its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    pub homes: ByRole<Role>,
    /// Whether the caller's buffers are reached word by word.
    pub narrow: bool,
    /// The threads that share a tile.
    pub team_size: u32,
    /// How many bindings each of the caller's roles has.
    pub banks: u32,
}

/// A field of the WGSL struct `Tile`, where each is explained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Word {
    Member,
    Len,
    First,
    Partial,
    PlaneLen,
    PlaneOffset,
    Bank,
    Place(Role),
}

/// The most bytes in an entry.
pub(crate) const LARGEST_ENTRY: u64 = 64;

impl Variant {
    /// The tiles that one workgroup takes. A table is padded with empty ones to a multiple of it.
    pub fn teams(&self) -> u64 {
        SMALL_WORKGROUP.div_ceil(self.team_size.into())
    }

    /// The words of an entry, before its padding.
    pub fn words(&self, class: &Class) -> Vec<Word> {
        let (measures, planes) =
            (self.homes[Role::Param].is_none(), self.homes[Role::State].is_some());
        // Only side storage and stochastic rounding, which has longer runs, count elements.
        let head = [
            (Word::Member, true),
            (Word::Len, true),
            (Word::First, self.homes[Role::Side].is_some() || (!measures && class.run_len > 4)),
            (Word::Partial, measures || class.rule.program.probes),
            (Word::PlaneLen, planes),
            (Word::PlaneOffset, planes),
            (Word::Bank, self.banks > 1),
        ];
        let head = head.into_iter().filter_map(|(word, needed)| needed.then_some(word));
        head.chain(self.homes.iter().map(|(role, _)| Word::Place(role))).collect()
    }

    /// The WGSL type of an entry, and the function that unpacks one.
    pub(super) fn table_entry(&self, class: &Class) -> String {
        let words = self.words(class);
        let copy = |(index, word): (usize, &Word)| {
            let field = match *word {
                Word::PlaneLen => "plane_len".into(),
                Word::PlaneOffset => "plane_offset".into(),
                Word::Place(role) => role_name(role),
                word => format!("{word:?}").to_lowercase(),
            };
            format!("tile.{field} = entry[{}][{}]; ", index / 4, index % 4)
        };
        let copies: String = words.iter().enumerate().map(copy).collect();
        format!(
            "alias TableEntry = array<vec4u, {}>;\nfn unpack_tile(entry: TableEntry) {{ {copies}}}",
            words.len().div_ceil(4)
        )
    }
}
