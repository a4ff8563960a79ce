//! Lists of tensor shapes, and ways to lay them out in buffers.

use crate::device::WORKING;
use crate::tensor::element_count;
use crate::{Arena, Dtype, Error, Gpu, MAX_TENSORS, Result, Tensor, View};

/// Named shapes. They parse from `N`, `COUNTxN`, `COUNTxROWSxCOLUMNS` or one of [`Shapes::MODELS`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shapes {
    /// The text that they were parsed from.
    pub label: String,
    /// Each tensor's name and shape. An embedding table's name starts with `embedding`.
    pub tensors: Vec<(String, Vec<usize>)>,
}

#[derive(Default)]
struct Model(Vec<(String, Vec<usize>)>);

impl Model {
    fn add(&mut self, kind: &str, shape: &[usize]) -> &mut Self {
        self.0.push((format!("{kind}.{}", self.0.len()), shape.into()));
        self
    }

    fn norm(&mut self, width: usize) -> &mut Self {
        self.add("gain", &[width]).add("bias", &[width])
    }

    fn linear(&mut self, inputs: usize, outputs: usize) -> &mut Self {
        self.add("weight", &[outputs, inputs]).add("bias", &[outputs])
    }

    fn convolution(&mut self, inputs: usize, outputs: usize, side: usize) -> &mut Self {
        self.add("kernel", &[outputs, inputs, side, side]).norm(outputs)
    }

    fn gpt2(&mut self, width: usize, tokens: usize, context: usize) {
        self.add("embedding", &[tokens, width]).add("embedding", &[context, width]);
        for _ in 0..12 {
            self.norm(width).linear(width, 3 * width).linear(width, width);
            self.norm(width).linear(width, 4 * width).linear(4 * width, width);
        }
        self.norm(width);
    }

    fn bert_base(&mut self) {
        self.add("embedding", &[30522, 768])
            .add("embedding", &[512, 768])
            .add("embedding", &[2, 768])
            .norm(768);
        for _ in 0..12 {
            self.linear(768, 768).linear(768, 768).linear(768, 768).linear(768, 768).norm(768);
            self.linear(768, 3072).linear(3072, 768).norm(768);
        }
        self.linear(768, 768);
    }

    fn resnet50(&mut self) {
        let mut inputs = 64;
        self.convolution(3, inputs, 7);
        for (width, blocks) in [(64, 3), (128, 4), (256, 6), (512, 3)] {
            for block in 0..blocks {
                self.convolution(inputs, width, 1).convolution(width, width, 3).convolution(
                    width,
                    4 * width,
                    1,
                );
                if block == 0 {
                    self.convolution(inputs, 4 * width, 1);
                }
                inputs = 4 * width;
            }
        }
        self.linear(inputs, 1000);
    }
}

impl Shapes {
    /// `crumbs` is 10,000 tensors of 1 to 100 elements, and `awkward` has lengths around every
    /// boundary in the kernels.
    pub const MODELS: [&str; 6] =
        ["gpt2", "gpt2-mini", "bert-base", "resnet50", "crumbs", "awkward"];

    /// Elements in all tensors.
    pub fn params(&self) -> u64 {
        self.tensors.iter().fold(0, |sum: u64, (_, shape)| sum.saturating_add(element_count(shape)))
    }
}

impl std::str::FromStr for Shapes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (label, mut model) = (text.trim().to_lowercase(), Model::default());
        let mut each = |shapes: &mut dyn Iterator<Item = Vec<usize>>| {
            shapes.for_each(|shape| _ = model.add("tensor", &shape))
        };
        match label.as_str() {
            "gpt2" => model.gpt2(768, 50257, 1024),
            "gpt2-mini" => model.gpt2(256, 8192, 256),
            "bert-base" => model.bert_base(),
            "resnet50" => model.resnet50(),
            "crumbs" => each(&mut (0..10_000).map(|index| vec![index * 37 % 100 + 1])),
            "awkward" => {
                let vectors = [0, 1, 2, 3, 4, 5, 15, 16, 17, 255, 257, 4095, 4096, 4097, 8451]
                    .map(|len| vec![len]);
                let others: [&[usize]; 8] = [
                    &[],
                    &[1, 1],
                    &[3, 0],
                    &[70, 17],
                    &[9, 300],
                    &[64, 64],
                    &[130, 67],
                    &[5, 3, 3, 7],
                ];
                each(&mut vectors.into_iter().chain(others.map(Vec::from)));
            }
            _ => {
                let numbers = label.split('x').map(|number| {
                    number.replace(['_', ','], "").parse().ok().filter(|&number| number > 0)
                });
                match numbers.collect::<Option<Vec<usize>>>().as_deref() {
                    Some(&[len]) => each(&mut [vec![len]].into_iter()),
                    Some([count, shape @ ..]) if shape.len() <= 2 => {
                        Error::check_limit(
                            || "the number of tensors".into(),
                            *count as u64,
                            MAX_TENSORS as u64,
                            "use fewer",
                        )?;
                        each(&mut std::iter::repeat_n(shape.to_vec(), *count));
                    }
                    _ => {
                        return Err(Error::unknown(
                            "list of shapes",
                            text,
                            ["N", "COUNTxN", "COUNTxROWSxCOLUMNS"].into_iter().chain(Self::MODELS),
                        ));
                    }
                }
            }
        }
        Ok(Self { label, tensors: model.0 })
    }
}

/// Where tensors lie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// In an arena.
    #[default]
    Arena,
    /// Each gradient right after its values, in shared buffers, and none aligned to 16 bytes.
    Unaligned,
    /// In one buffer for each tensor's values, and one for its gradient.
    Separate,
}

impl Layout {
    /// Allocates zeroed tensors.
    pub fn allocate(self, gpu: &Gpu, shapes: &Shapes, dtype: Dtype) -> Result<Vec<Tensor>> {
        let lens = shapes.tensors.iter().flat_map(|(_, shape)| [element_count(shape); 2]);
        let views = match self {
            Self::Arena => {
                return Ok(Arena::with_dtype(gpu, dtype, shapes.tensors.iter().cloned())?.tensors());
            }
            Self::Separate => lens.map(|len| gpu.zeros(len, dtype)).collect::<Result<_>>()?,
            Self::Unaligned => unaligned(gpu, lens, dtype)?,
        };
        let tensors = shapes.tensors.iter().zip(views.chunks(2));
        Ok(tensors
            .map(|((name, shape), views)| {
                Tensor::new(name.as_str(), shape, views[0].clone(), views[1].clone())
            })
            .collect())
    }
}

fn unaligned(gpu: &Gpu, lens: impl Iterator<Item = u64>, dtype: Dtype) -> Result<Vec<View>> {
    let capacity = gpu.limits().max_buffer_size.min(1 << 30);
    let (mut sizes, mut places) = (vec![0u64], Vec::new());
    for len in lens {
        let size = len.saturating_mul(dtype.size()).min(u64::MAX / 2).next_multiple_of(4);
        if sizes[sizes.len() - 1] + size + 32 > capacity {
            sizes.push(0);
        }
        let buffer = sizes.len() - 1;
        let offset = sizes[buffer] + if sizes[buffer].is_multiple_of(16) { 4 } else { 0 };
        places.push((buffer, offset, len));
        sizes[buffer] = offset + size;
    }
    let buffers = sizes
        .into_iter()
        .map(|size| gpu.allocate("packed tensors", size, WORKING))
        .collect::<Result<Vec<_>>>()?;
    Ok(places
        .into_iter()
        .map(|(buffer, offset, len)| View::new(&buffers[buffer], offset, len).with_dtype(dtype))
        .collect())
}
