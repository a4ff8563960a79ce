//! Rows: picking the ones that a step updates, and moving them between steps.

use super::{Array, Entry, Optimizer, Sums, memory};
use crate::codec::BLOCK;
use crate::device::{Dispatch, Slice, record};
use crate::plan::cut;
use crate::shader::{self, Plane, SMALL_WORKGROUP, abi};
use crate::tensor::check_disjoint;
use crate::{Error, RESET_STATE, Result, Rows, Tensor, View, wgpu};

/// Enough workgroups to fill a GPU. Few enough that a long list with a short count costs little.
const PICKING_WORKGROUPS: u64 = 1024;

/// An array as rows of whole words: each part's first word and its place.
struct WordRows {
    row_words: u64,
    parts: Vec<(u64, Slice)>,
    moves_reset_rows: bool,
}

impl Optimizer {
    /// The row bits to clear before a step, and the dispatches that set them.
    pub(super) fn pick_rows(&self) -> Result<(Vec<Slice>, Vec<Dispatch>)> {
        let (mut cleared, mut dispatches, mut kernel) = (Vec::new(), Vec::new(), None);
        for entry in self.entries.iter().filter(|entry| entry.steps()) {
            let (Some(rows), Some(side)) = (&entry.tensor.rows, &entry.memory.side) else {
                continue;
            };
            let bits =
                side.view.slice(side.body..side.body + entry.tensor.row_count().div_ceil(32));
            cleared.push(bits.words());
            let (entries, count) = match rows {
                Rows::Mask(mask) => (mask, mask),
                Rows::List { indices, count } => (indices, count),
            };
            if entries.len == 0 {
                continue;
            }
            let [entries_at, count_at, bits_at] = [entries, count, &bits]
                .map(|view| self.gpu.cover(view, || entry.tensor.describe("row mask or list")));
            let (entries_at, count_at, bits_at) = (entries_at?, count_at?, bits_at?);
            let pick = abi::RowPick {
                is_list: matches!(rows, Rows::List { .. }).into(),
                entries: entries_at.1,
                entry_count: entries.len as u32,
                count: count_at.1,
                rows: entry.tensor.row_count() as u32,
                bits: bits_at.1,
            };
            let kernel = match &kernel {
                Some(kernel) => kernel,
                None => {
                    let (text, accesses) = shader::pick_rows();
                    &*kernel.insert(self.gpu.kernel("pick_rows", &text, &accesses)?)
                }
            };
            let workgroups = entries
                .len
                .div_ceil(SMALL_WORKGROUP)
                .min(PICKING_WORKGROUPS)
                .min(self.limits.workgroups.into());
            dispatches.push(self.gpu.dispatch(
                kernel,
                &[self.gpu.uniform(&pick)?, entries_at.0, count_at.0, bits_at.0],
                workgroups,
            )?);
        }
        Ok((cleared, dispatches))
    }

    /// Grows, prunes, reorders or resets a tensor's rows on the GPU. `tensor` replaces the one of
    /// its name, and may have another number of rows. `sources` holds a `u32` for each new row: the
    /// old row whose values, state and average it takes, perhaps with [`RESET_STATE`], or [`NEW_ROW`](crate::NEW_ROW).
    /// The step count stays, and gradients are not moved. The average and the input get new views.
    ///
    /// The new values may lie in the old ones' buffer, if that has the `COPY_SRC` usage. This call
    /// submits its own work, so submit any steps that you have recorded first.
    pub fn remap_rows(&mut self, tensor: Tensor, sources: &View) -> Result<()> {
        let index = self.index_of(tensor.name())?;
        self.check_remap(index, &tensor, sources)?;
        self.ensure_training()?;
        let prepare = self.plan_switch_request(abi::NONE)?;
        let old = &self.entries[index];
        let tilings = memory::tilings(&tensor, self.class(old), &self.limits)?;
        let mut fresh = Entry { tensor, tilings, memory: Default::default(), ..*old };
        memory::allocate(&self.gpu, &self.classes, [&mut fresh].into_iter())?;
        let entries =
            self.entries.iter().map(|entry| if std::ptr::eq(entry, old) { &fresh } else { entry });
        let sums = Sums::new(&self.gpu, &self.recipe, &self.classes, &entries.collect::<Vec<_>>())?;

        let mut encoder = self.gpu.encoder();
        let mut old_values = old.tensor.values.clone();
        if old_values.buffer == fresh.tensor.values.buffer {
            old_values.check(wgpu::BufferUsages::COPY_SRC, || old.tensor.describe("values"))?;
            let aside = self.gpu.zeros(old_values.len, old_values.dtype)?;
            encoder.copy_buffer_to_buffer(
                &old_values.buffer,
                old_values.offset,
                &aside.buffer,
                0,
                old_values.padded_size(),
            );
            old_values = aside;
        }
        let mut moves = Vec::new();
        for (from, to) in self
            .word_rows(old, &old_values)
            .iter()
            .zip(self.word_rows(&fresh, &fresh.tensor.values))
        {
            moves.push(self.move_rows(from, &to, old.tensor.row_count(), sources)?);
        }
        // Every row starts afresh from its new values, and those with a source are then overwritten.
        moves.insert(1, self.plan_fresh_start([(index, &fresh)].into_iter())?);
        record(&mut encoder, prepare.iter().chain(moves.iter().flatten()));
        self.gpu.submit(encoder)?;

        self.has_destinations |= fresh.tensor.has_destination();
        self.entries[index] = fresh;
        self.replaced_sums.get_or_insert(std::mem::replace(&mut self.sums, sums));
        self.cache.members_changed();
        Ok(())
    }

    fn check_remap(&self, index: usize, tensor: &Tensor, sources: &View) -> Result<()> {
        let old = &self.entries[index];
        let refuse = |reason: &str| Err(Error::unsupported(tensor.name(), reason));
        self.check_training()?;
        self.check_rebound()?;
        if tensor.shape.is_empty() || tensor.shape.get(1..) != old.tensor.shape.get(1..) {
            return refuse("may change only its first dimension, and must have one");
        } else if self.class(old).form.factored {
            return refuse(
                "has factored state, whose column means mix all rows; give it another rule to move its rows",
            );
        } else if sources.dtype.size() != 4 || sources.buffer == tensor.values.buffer {
            return refuse(
                "needs its sources as 32-bit words, in another buffer than its new values",
            );
        }
        self.check_replacement(index, tensor)?;
        memory::check_rows(tensor, self.class(old))?;
        for tensor in [tensor, &old.tensor] {
            Error::check_limit(
                || tensor.describe("length"),
                tensor.len(),
                u64::from(RESET_STATE - 1),
                "split the tensor",
            )?;
        }
        sources.check_len(tensor.row_count(), || tensor.describe("row sources"))?;
        sources.check(wgpu::BufferUsages::STORAGE, || tensor.describe("row sources"))?;
        check_disjoint(self.tensors().filter(|other| other.name != tensor.name).chain([tensor]))
    }

    /// Everything of `entry` that follows its rows, starting with its `values`.
    fn word_rows(&self, entry: &Entry, values: &View) -> Vec<WordRows> {
        let row_len = entry.tensor.row_len();
        let arrays =
            std::iter::once(Array::of_view(Array::PARAM, &[], values)).chain(self.arrays(entry));
        let mut all: Vec<_> = arrays
            .map(|array| WordRows {
                row_words: row_len * array.coding.size() / 4,
                parts: array
                    .parts
                    .iter()
                    .map(|part| (part.elements.start * array.coding.size() / 4, part.words.clone()))
                    .collect(),
                moves_reset_rows: [Array::PARAM, Plane::MASTER, Plane::REMAINDER]
                    .contains(&array.name),
            })
            .collect();
        let words =
            |elements: u64| elements / BLOCK as u64 * self.class(entry).scale_bytes_per_block() / 4;
        let scales =
            entry.memory.segments.iter().filter_map(|segment| {
                Some((words(segment.elements.start), segment.scales.clone()?))
            });
        all.push(WordRows {
            row_words: words(row_len),
            parts: scales.collect(),
            moves_reset_rows: false,
        });
        all
    }

    /// One dispatch for each pair of a new and an old binding.
    fn move_rows(
        &self,
        from: &WordRows,
        to: &WordRows,
        old_rows: u64,
        sources: &View,
    ) -> Result<Vec<Dispatch>> {
        let most_words = ((self.limits.binding - self.limits.alignment) / 4)
            .min(u64::from(self.limits.workgroups).pow(2) * SMALL_WORKGROUP);
        let bindable = |rows: &WordRows| -> Result<Vec<_>> {
            let pieces = rows.parts.iter().flat_map(|(first, slice)| {
                cut(0..slice.size / 4, most_words).map(move |words| (first, slice, words))
            });
            pieces
                .map(|(first, slice, words)| {
                    let view =
                        View::new(&slice.buffer, slice.offset, slice.size / 4).slice(words.clone());
                    let (binding, at) = self.gpu.cover(&view, || "some rows".into())?;
                    Ok((binding, [at, (first + words.start) as u32, view.len as u32]))
                })
                .collect()
        };
        let (text, accesses) = shader::move_rows();
        let kernel = self.gpu.kernel("move_rows", &text, &accesses)?;
        let (sources, sources_at) = self.gpu.cover(sources, || "the row sources".into())?;
        let (olds, mut dispatches) = (bindable(from)?, Vec::new());
        for (fresh_binding, [fresh, fresh_first, fresh_len]) in bindable(to)? {
            for (old_binding, [old, old_first, old_len]) in olds.iter().cloned() {
                let (row_words, old_rows, moves_reset_rows) =
                    (to.row_words as u32, old_rows as u32, to.moves_reset_rows.into());
                let job = abi::RowMove {
                    sources: sources_at,
                    row_words,
                    old_rows,
                    moves_reset_rows,
                    old,
                    old_first,
                    old_len,
                    fresh,
                    fresh_first,
                    fresh_len,
                };
                let bindings =
                    [self.gpu.uniform(&job)?, sources.clone(), old_binding, fresh_binding.clone()];
                dispatches.push(self.gpu.dispatch(
                    &kernel,
                    &bindings,
                    u64::from(fresh_len).div_ceil(SMALL_WORKGROUP),
                )?);
            }
        }
        Ok(dispatches)
    }
}
