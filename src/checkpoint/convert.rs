//! Moves one tensor's arrays from a file to the GPU. An array that is in the right format already
//! keeps its bits, and any other goes through f32.

use super::file::{FLOATS, TensorFile};
use super::{CHUNK, codes_key, key, scale_key};
use crate::codec::{BLOCK, Code8, NO_NOISE};
use crate::optimizer::{Array, Entry};
use crate::plan::cut;
use crate::shader::{Coding, Plane};
use crate::tensor::element_count;
use crate::{Dtype, Gpu, Optimizer, Result, wgpu};
use std::collections::HashSet;
use std::io::{Read, Seek};
use std::ops::Range;

/// An array in the file.
#[derive(Clone)]
struct Saved {
    key: String,
    scale_key: String,
    coding: Coding,
}

pub(super) struct Transfer {
    /// The rule's state and the average, each with its source.
    arrays: Vec<(Array, Saved)>,
    /// The parameters, if they are loaded, and their hidden bits, if they have any.
    param: Option<(Array, Saved)>,
    hidden: Option<Array>,
    saved_hidden: Option<Saved>,
    dtype: Dtype,
    /// Whether the file leaves some arrays to start from the parameters.
    pub starts_afresh: bool,
}

/// What the file as a whole holds.
#[derive(Clone, Copy)]
pub(super) struct Holdings {
    pub parameters: bool,
    pub averages: bool,
}

fn find(
    name: &str,
    entry: &Entry,
    shape: &[usize],
    file: &TensorFile<impl Read + Seek>,
    used: &mut HashSet<String>,
) -> Result<Saved> {
    use safetensors::Dtype::{BF16, I8, U8};
    let [key, codes_key, scale_key] =
        [key, codes_key, scale_key].map(|key| key(name, entry.tensor.name()));
    let is_coded = !Array::holds_weights(name) && file.has(&codes_key);
    let key = if is_coded { codes_key } else { key };
    let dtype = file.expect(&key, shape)?;
    let coding = if is_coded {
        match file.expect(&scale_key, &[element_count(shape).div_ceil(BLOCK as u64) as usize])? {
            BF16 => used.insert(scale_key.clone()),
            other => return Err(file.wrong_type(&scale_key, other, "BF16")),
        };
        match dtype {
            I8 => Coding::Block8(Code8::Signed, 0),
            U8 => Coding::Block8(Code8::NonNegative, 0),
            _ => return Err(file.wrong_type(&key, dtype, "I8 or U8")),
        }
    } else if name == Plane::REMAINDER {
        (dtype == I8)
            .then_some(Coding::Remainder)
            .ok_or_else(|| file.wrong_type(&key, dtype, "I8"))?
    } else {
        let float = FLOATS.iter().find(|pair| pair.1 == dtype);
        Coding::Float(float.ok_or_else(|| file.wrong_type(&key, dtype, "F32, BF16 or F16"))?.0)
    };
    used.insert(key.clone());
    Ok(Saved { key, scale_key, coding })
}

impl Saved {
    /// The codes of some elements, and their blocks' scales.
    fn read(
        &self,
        file: &mut TensorFile<impl Read + Seek>,
        elements: &Range<u64>,
    ) -> Result<(Vec<u8>, Vec<u8>)> {
        let blocks = elements.start / BLOCK as u64..elements.end.div_ceil(BLOCK as u64);
        let scales = if matches!(self.coding, Coding::Block8(..)) {
            file.read(&self.scale_key, blocks)?
        } else {
            Vec::new()
        };
        Ok((file.read(&self.key, elements.clone())?, scales))
    }

    fn values(
        &self,
        file: &mut TensorFile<impl Read + Seek>,
        elements: &Range<u64>,
    ) -> Result<Vec<f32>> {
        let (codes, scales) = self.read(file, elements)?;
        Ok(self.coding.decode(&codes, &scales, 2))
    }

    /// As [`read`](Self::read), in the coding `wanted`.
    fn read_as(
        &self,
        wanted: Coding,
        file: &mut TensorFile<impl Read + Seek>,
        elements: &Range<u64>,
    ) -> Result<(Vec<u8>, Vec<u8>)> {
        match (self.coding, wanted) {
            (Coding::Block8(saved, _), Coding::Block8(wanted, _)) if saved == wanted => {
                self.read(file, elements)
            }
            (_, Coding::Block8(coding, _)) => {
                let (mut codes, mut scales) = (Vec::new(), Vec::new());
                for block in self.values(file, elements)?.chunks(BLOCK) {
                    let scale = coding.scale(block);
                    scales.extend(scale.to_le_bytes());
                    codes.extend(block.iter().map(|&value| coding.encode(value, scale, NO_NOISE)));
                }
                Ok((codes, scales))
            }
            (saved, Coding::Float(dtype)) if saved != wanted => {
                Ok((dtype.encode_all(&self.values(file, elements)?), Vec::new()))
            }
            _ => self.read(file, elements),
        }
    }
}

impl Transfer {
    /// Checks that the file has what `entry` needs, and notes the keys that will be `used`.
    pub fn plan(
        optimizer: &Optimizer,
        entry: &Entry,
        step: u32,
        holdings: Holdings,
        file: &TensorFile<impl Read + Seek>,
        used: &mut HashSet<String>,
    ) -> Result<Self> {
        let tensor = &entry.tensor;
        let saved = |array: &Array| {
            [key, codes_key].iter().any(|key| file.has(&key(array.name, tensor.name())))
        };
        let wanted = optimizer.arrays(entry);
        // PyTorch has no state for a tensor that never took a step.
        let stateless = step == 0
            && !wanted.iter().any(|array| !Array::holds_weights(array.name) && saved(array));
        let (mut arrays, mut hidden, mut starts_afresh) = (Vec::new(), None, false);
        for array in wanted {
            let left_out =
                if array.name == Array::AVERAGE { !holdings.averages } else { stateless };
            if [Plane::MASTER, Plane::REMAINDER].contains(&array.name) {
                hidden = Some(array);
            } else if left_out && holdings.parameters {
                starts_afresh = true;
            } else {
                let saved = find(array.name, entry, &array.shape, file, used)?;
                arrays.push((array, saved));
            }
        }
        // An average that this recipe does not keep is passed over.
        used.insert(key(Array::AVERAGE, tensor.name()));
        let mut param = None;
        if holdings.parameters {
            tensor.values.check(wgpu::BufferUsages::COPY_DST, || tensor.describe("values"))?;
            param = Some((
                Array::of_view(Array::PARAM, tensor.shape(), &tensor.values),
                find(Array::PARAM, entry, tensor.shape(), file, used)?,
            ));
        }
        let saved_hidden = [Plane::MASTER, Plane::REMAINDER]
            .into_iter()
            .find(|name| file.has(&key(name, tensor.name())));
        let saved_hidden =
            saved_hidden.map(|name| find(name, entry, tensor.shape(), file, used)).transpose()?;
        Ok(Self { arrays, param, hidden, saved_hidden, dtype: tensor.values.dtype, starts_afresh })
    }

    /// Loads the state and the average.
    pub fn load_arrays(&self, gpu: &Gpu, file: &mut TensorFile<impl Read + Seek>) -> Result<()> {
        let (blocked, plain): (Vec<_>, Vec<_>) =
            self.arrays.iter().partition(|(array, _)| matches!(array.coding, Coding::Block8(..)));
        for (array, saved) in plain {
            write_chunks(gpu, array, |elements| {
                Ok(saved.read_as(array.coding, file, elements)?.0)
            })?;
        }
        load_blocked(gpu, &blocked, file)
    }

    /// Loads the parameters and their hidden bits.
    pub fn load_weights(&self, gpu: &Gpu, file: &mut TensorFile<impl Read + Seek>) -> Result<()> {
        if let Some((array, saved)) = &self.param {
            let same = saved.coding == array.coding;
            write_chunks(gpu, array, |elements| {
                if same {
                    Ok(saved.read(file, elements)?.0)
                } else {
                    Ok(self.dtype.encode_all(&self.exact(saved, file, elements)?))
                }
            })?;
        }
        self.hidden.iter().try_for_each(|hidden| {
            write_chunks(gpu, hidden, |elements| self.hidden_bits(hidden.coding, file, elements))
        })
    }

    /// The saved parameters with their hidden bits.
    fn exact(
        &self,
        param: &Saved,
        file: &mut TensorFile<impl Read + Seek>,
        elements: &Range<u64>,
    ) -> Result<Vec<f32>> {
        let visible = param.values(file, elements)?;
        let (Some(hidden), Coding::Float(dtype)) = (&self.saved_hidden, param.coding) else {
            return Ok(visible);
        };
        let join = |(visible, bits): (f32, f32)| match hidden.coding {
            Coding::Remainder => dtype.add_remainder(visible, bits as i8),
            _ if dtype.decode(dtype.encode(bits)) == visible => bits,
            _ => visible,
        };
        Ok(visible.into_iter().zip(hidden.values(file, elements)?).map(join).collect())
    }

    fn hidden_bits(
        &self,
        coding: Coding,
        file: &mut TensorFile<impl Read + Seek>,
        elements: &Range<u64>,
    ) -> Result<Vec<u8>> {
        let same_param =
            self.param.as_ref().is_none_or(|(array, saved)| array.coding == saved.coding);
        match (&self.saved_hidden, &self.param) {
            (Some(saved), _) if saved.coding == coding && same_param => {
                Ok(saved.read(file, elements)?.0)
            }
            (_, Some((_, param))) if coding == Coding::Remainder => {
                // A parameter of the same type was loaded as it was, even at a tie.
                let exact = self.exact(param, file, elements)?;
                let visible = if same_param {
                    param.values(file, elements)?
                } else {
                    self.dtype.decode_all(&self.dtype.encode_all(&exact))
                };
                Ok(visible
                    .into_iter()
                    .zip(exact)
                    .map(|(visible, exact)| self.dtype.remainder(visible, exact, NO_NOISE) as u8)
                    .collect())
            }
            (_, Some((_, param))) => Ok(Dtype::F32.encode_all(&self.exact(param, file, elements)?)),
            // Zeros leave the visible parameters to speak for themselves.
            (_, None) => Ok(vec![0; ((elements.end - elements.start) * coding.size()) as usize]),
        }
    }
}

fn write_chunks(
    gpu: &Gpu,
    array: &Array,
    mut bytes_of: impl FnMut(&Range<u64>) -> Result<Vec<u8>>,
) -> Result<()> {
    for part in &array.parts {
        for elements in cut(part.elements.clone(), CHUNK) {
            let mut bytes = bytes_of(&elements)?;
            let words = part.narrowed(elements, array.coding).words;
            // The padding after the optimizer's own arrays is its to write; a parameter's is not.
            if array.name != Array::PARAM {
                bytes.resize(words.size as usize, 0);
            }
            gpu.write_bytes(&words.buffer, words.offset, &bytes)?;
        }
    }
    Ok(())
}

/// Loads the 8-bit arrays together, since their scales share words.
fn load_blocked(
    gpu: &Gpu,
    arrays: &[&(Array, Saved)],
    file: &mut TensorFile<impl Read + Seek>,
) -> Result<()> {
    let Some((first, _)) = arrays.first() else { return Ok(()) };
    for (index, part) in first.parts.iter().enumerate() {
        for elements in cut(part.elements.clone(), CHUNK) {
            let Some(target) = part.narrowed(elements.clone(), first.coding).scales else {
                continue;
            };
            let mut all_scales = vec![0; target.size as usize];
            for (place, (array, saved)) in arrays.iter().enumerate() {
                let (mut codes, scales) = saved.read_as(array.coding, file, &elements)?;
                let words = array.parts[index].narrowed(elements.clone(), array.coding).words;
                codes.resize(words.size as usize, 0);
                gpu.write_bytes(&words.buffer, words.offset, &codes)?;
                for (block, scale) in
                    all_scales.chunks_mut(part.scale_stride() as usize).zip(scales.chunks(2))
                {
                    block[2 * place..][..2].copy_from_slice(scale);
                }
            }
            gpu.write_bytes(&target.buffer, target.offset, &all_scales)?;
        }
    }
    Ok(())
}
