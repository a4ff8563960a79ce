//! Writes a checkpoint, a few megabytes at a time.

use super::file::{FLOATS, MOST_HEADER_BYTES};
use super::{
    CHUNK, Contents, MANIFEST_KEY, Manifest, Progress, STEP, SavedGroup, VERSION, codes_key, key,
    scale_key,
};
use crate::codec::{BLOCK, Code8};
use crate::device::Slice;
use crate::optimizer::Array;
use crate::plan::cut;
use crate::shader::{Coding, abi};
use crate::tensor::element_count;
use crate::{Error, Optimizer, Result, Weights, wgpu};
use safetensors::tensor::{Metadata, TensorInfo};
use std::io::Write;

/// Bytes that are read back at a time.
const BATCH_BYTES: u64 = 16 << 20;

/// One tensor of the file.
struct Item {
    key: String,
    dtype: safetensors::Dtype,
    shape: Vec<usize>,
    extents: Vec<Extent>,
}

/// Some of an item's bytes.
enum Extent {
    Known(Vec<u8>),
    /// The first so many bytes of a slice.
    Prefix(Slice, usize),
    /// Two bytes at an offset in each stride of a slice.
    Scales {
        slice: Slice,
        stride: usize,
        offset: usize,
    },
}

impl Extent {
    fn slice(&self) -> Option<&Slice> {
        match self {
            Self::Known(_) => None,
            Self::Prefix(slice, _) | Self::Scales { slice, .. } => Some(slice),
        }
    }

    /// Writes its bytes, given those of its slice.
    fn write(&self, read: &[u8], writer: &mut impl Write) -> std::io::Result<()> {
        match *self {
            Self::Known(ref bytes) => writer.write_all(bytes),
            Self::Prefix(_, len) => writer.write_all(&read[..len]),
            Self::Scales { stride, offset, .. } => writer.write_all(
                &read
                    .chunks(stride)
                    .flat_map(|block| [block[offset], block[offset + 1]])
                    .collect::<Vec<_>>(),
            ),
        }
    }
}

pub(super) fn file_dtype(coding: Coding) -> safetensors::Dtype {
    match coding {
        Coding::Float(dtype) => FLOATS
            .iter()
            .find(|pair| pair.0 == dtype)
            .map_or(safetensors::Dtype::F32, |pair| pair.1),
        Coding::Block8(Code8::NonNegative, _) => safetensors::Dtype::U8,
        Coding::Block8(Code8::Signed, _) | Coding::Remainder => safetensors::Dtype::I8,
    }
}

fn items_of(array: Array, tensor: &str) -> impl Iterator<Item = Item> + use<> {
    let chunks = || {
        array.parts.iter().flat_map(|part| {
            cut(part.elements.clone(), CHUNK).map(|elements| part.narrowed(elements, array.coding))
        })
    };
    let scales = match array.coding {
        Coding::Block8(_, place) => Some(Item {
            key: scale_key(array.name, tensor),
            dtype: safetensors::Dtype::BF16,
            shape: vec![element_count(&array.shape).div_ceil(BLOCK as u64) as usize],
            extents: chunks()
                .filter_map(|part| {
                    Some(Extent::Scales {
                        stride: part.scale_stride() as usize,
                        slice: part.scales?,
                        offset: 2 * place as usize,
                    })
                })
                .collect(),
        }),
        _ => None,
    };
    let extents = chunks()
        .map(|part| Extent::Prefix(part.words.clone(), (part.len() * array.coding.size()) as usize))
        .collect();
    [
        Some(Item {
            key: if scales.is_some() { codes_key } else { key }(array.name, tensor),
            dtype: file_dtype(array.coding),
            shape: array.shape,
            extents,
        }),
        scales,
    ]
    .into_iter()
    .flatten()
}

fn header(manifest: &Manifest, items: &[Item]) -> Result<Vec<u8>> {
    let failed = |error: &dyn std::error::Error| {
        Error::File(format!("the checkpoint's header cannot be written: {error}"))
    };
    let mut end = 0usize;
    let infos = items.iter().map(|item| {
        let start = end;
        end = end.saturating_add(element_count(&item.shape) as usize * (item.dtype.bitsize() / 8));
        (
            item.key.clone(),
            TensorInfo { dtype: item.dtype, shape: item.shape.clone(), data_offsets: (start, end) },
        )
    });
    let manifest = serde_json::to_string(manifest).map_err(|error| failed(&error))?;
    let metadata = Metadata::new(Some([(MANIFEST_KEY.into(), manifest)].into()), infos.collect())
        .map_err(|error| failed(&error))?;
    let mut json = serde_json::to_vec(&metadata).map_err(|error| failed(&error))?;
    json.resize(json.len().next_multiple_of(8), b' ');
    Error::check_limit(
        || "the byte size of the checkpoint's header".into(),
        json.len() as u64,
        MOST_HEADER_BYTES,
        "use fewer tensors or shorter names",
    )?;
    Ok([&(json.len() as u64).to_le_bytes()[..], &json].concat())
}

impl Optimizer {
    /// Saves a checkpoint of the work submitted so far. `path` holds either its old content or the
    /// whole checkpoint, whenever the process or the machine stops.
    ///
    /// Submit any steps that you have recorded first: the schedule's place counts them.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn save(&self, path: impl AsRef<std::path::Path>, contents: Contents) -> Result<()> {
        let path = path.as_ref();
        let at_path = |error| super::at_path(path, error);
        let mut file = atomic_write_file::AtomicWriteFile::open(path).map_err(at_path)?;
        pollster::block_on(self.save_to(std::io::BufWriter::new(&mut file), contents))?;
        file.commit().map_err(at_path)
    }

    /// As [`save`](Self::save), to any writer, and without blocking in a browser.
    pub async fn save_to(&self, mut writer: impl Write, contents: Contents) -> Result<()> {
        let tables: Vec<_> = std::iter::once(Slice::from(&self.control))
            .chain(self.families.iter().map(|family| family.counters.clone()))
            .collect();
        let bytes = self.gpu.read_after(self.gpu.encoder(), &tables, |bytes| bytes)?.await?;
        let (control, counters) = bytes.split_at(size_of::<abi::Control>());
        let control: abi::Control = bytemuck::pod_read_unaligned(control);
        if control.weights != Weights::Training as u32 {
            return Err(Error::NotTraining);
        }
        let mut items = self.items(&bytemuck::pod_collect_to_vec(counters), contents)?;
        // Wide types first, so that every tensor is aligned for readers that map the file.
        items.sort_by_key(|item| std::cmp::Reverse(item.dtype.bitsize()));
        writer.write_all(&header(&self.manifest(&control)?, &items)?)?;

        let mut extents = items.iter().flat_map(|item| &item.extents).peekable();
        while extents.peek().is_some() {
            let (mut batch, mut size) = (Vec::new(), 0);
            while let Some(extent) = extents.next_if(|_| size < BATCH_BYTES) {
                size += extent.slice().map_or(0, |slice| slice.size);
                batch.push(extent);
            }
            let slices: Vec<_> =
                batch.iter().filter_map(|extent| extent.slice().cloned()).collect();
            let bytes = self.gpu.read_after(self.gpu.encoder(), &slices, |bytes| bytes)?.await?;
            let mut rest = &bytes[..];
            for extent in batch {
                let read;
                (read, rest) = rest.split_at(extent.slice().map_or(0, |slice| slice.size as usize));
                extent.write(read, &mut writer)?;
            }
        }
        Ok(writer.flush()?)
    }

    /// `counters` are those of every family, one family after another.
    fn items(&self, counters: &[abi::Counter], contents: Contents) -> Result<Vec<Item>> {
        if contents == Contents::StateAndParameters {
            self.check_rebound()?;
        }
        let mut items = Vec::new();
        for (&index, counter) in
            self.families.iter().flat_map(|family| &family.entries).zip(counters)
        {
            let entry = &self.entries[index];
            let tensor = &entry.tensor;
            let scalar = |name, dtype, bytes: &[u8]| Item {
                key: key(name, tensor.name()),
                dtype,
                shape: Vec::new(),
                extents: vec![Extent::Known(bytes.into())],
            };
            items.push(scalar(
                STEP,
                safetensors::Dtype::I64,
                &i64::from(counter.step).to_le_bytes(),
            ));
            let scalars = self.class(entry).rule.program.scalars.iter().zip(counter.scalars);
            items.extend(
                scalars.map(|(name, value)| {
                    scalar(name, safetensors::Dtype::F32, &value.to_le_bytes())
                }),
            );
            let mut arrays = self.arrays(entry);
            if contents == Contents::StateAndParameters {
                tensor.values.check(wgpu::BufferUsages::COPY_SRC, || tensor.describe("values"))?;
                arrays.push(Array::of_view(Array::PARAM, tensor.shape(), &tensor.values));
            }
            items.extend(arrays.into_iter().flat_map(|array| items_of(array, tensor.name())));
        }
        Ok(items)
    }

    fn manifest(&self, control: &abi::Control) -> Result<Manifest> {
        let groups = self.recipe.groups.iter().zip(&self.definitions).map(|(group, definition)| {
            Ok(SavedGroup {
                name: group.name.clone(),
                rule: definition.program.name.into(),
                options: group.rule.options()?,
                tensors: Vec::new(),
            })
        });
        let mut groups = groups.collect::<Result<Vec<_>>>()?;
        self.entries
            .iter()
            .for_each(|entry| groups[entry.group].tensors.push(entry.tensor.name().into()));
        let bad_tensor =
            self.entries.get(control.bad_tensor as usize).filter(|_| control.skipped_steps > 0);
        Ok(Manifest {
            version: VERSION,
            groups,
            stages: Some(self.recipe.stages),
            schedule: Some(self.position.clone()),
            lr_factor: Some(self.lr_factor),
            seed: Some(self.recipe.seed),
            progress: Some(Progress {
                applied_steps: control.applied_steps,
                skipped_steps: control.skipped_steps,
                skips_in_a_row: control.skips_in_a_row,
                bad_tensor: bad_tensor.map(|entry| entry.tensor.name().into()),
                loss_scale: control.loss_scale,
                growth_count: control.growth_count,
            }),
        })
    }
}
