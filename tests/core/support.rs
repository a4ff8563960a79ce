//! Devices, and a small model to step.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use wgpu_optim::harness::{Layout, Shapes, gradient, starting_values};
use wgpu_optim::{
    Contents, Dtype, Gpu, Optimizer, Recipe, Tensor, TensorState, Tuning, View, wgpu,
};

pub fn open(limits: wgpu::Limits) -> Gpu {
    pollster::block_on(Gpu::open_with_limits(|_| limits)).expect("the tests need an adapter")
}

/// A device with WebGPU's default limits and no feature.
pub fn gpu() -> &'static Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| open(wgpu::Limits::default()));
    &GPU
}

/// A device on which a few thousand elements need several bindings, buffers and grid rows.
pub fn tiny_gpu() -> &'static Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| {
        open(wgpu::Limits {
            max_storage_buffer_binding_size: 32 << 10,
            max_buffer_size: 256 << 10,
            max_compute_workgroups_per_dimension: 7,
            ..Default::default()
        })
    });
    &GPU
}

/// Tiles that fit [`tiny_gpu`].
pub fn tiny_tiles() -> Tuning {
    Tuning { tile_runs: 16, workgroup_size: 64, ..Tuning::default() }
}

pub fn test_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

pub fn shapes(shapes: &[&[usize]]) -> Shapes {
    let tensors =
        shapes.iter().enumerate().map(|(index, shape)| (format!("t{index}"), shape.to_vec()));
    Shapes { label: String::new(), tensors: tensors.collect() }
}

pub fn read(gpu: &Gpu, view: &View) -> Vec<f32> {
    gpu.read(view).unwrap().wait().unwrap()
}

pub fn words(gpu: &Gpu, words: &[u32]) -> View {
    gpu.words(words).unwrap()
}

pub fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

pub fn mean(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64
}

/// Fails on NaN too.
#[track_caller]
pub fn assert_near(found: impl Into<f64>, expected: f64, tolerance: f64) {
    let found = found.into();
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} is not within {tolerance} of {expected}"
    );
}

/// Checks that `result` is an error whose message has each of `parts`.
#[track_caller]
pub fn assert_error<T>(result: wgpu_optim::Result<T>, parts: &[&str]) -> wgpu_optim::Error {
    let Err(error) = result else { panic!("no error, where one should name {parts:?}") };
    assert!(
        parts.iter().all(|part| error.to_string().contains(part)),
        "{parts:?} are not all in: {error}"
    );
    error
}

/// Tensors `t0`, `t1`, ... and their optimizer.
pub struct Model {
    pub gpu: Gpu,
    pub tensors: Vec<Tensor>,
    pub optimizer: Optimizer,
}

impl Model {
    /// With random values, which are written after the optimizer is built.
    pub fn on(gpu: &Gpu, recipe: &Recipe, tensors: Vec<Tensor>) -> Self {
        let optimizer = Optimizer::new(gpu, recipe, tensors.clone()).unwrap();
        for (seed, tensor) in (0..).zip(&tensors) {
            gpu.write(
                tensor.values(),
                &starting_values(tensor.values().len, tensor.values().dtype, seed),
            )
            .unwrap();
        }
        Self { gpu: gpu.clone(), tensors, optimizer }
    }

    pub fn new(recipe: &Recipe, of: &[&[usize]]) -> Self {
        Self::typed(recipe, of, Dtype::F32)
    }

    pub fn typed(recipe: &Recipe, of: &[&[usize]], dtype: Dtype) -> Self {
        Self::on(gpu(), recipe, Layout::Arena.allocate(gpu(), &shapes(of), dtype).unwrap())
    }

    /// One vector with these values.
    pub fn of(recipe: &Recipe, values: &[f32], dtype: Dtype) -> Self {
        let model = Self::typed(recipe, &[&[values.len()]], dtype);
        model.gpu.write(model.tensors[0].values(), values).unwrap();
        model
    }

    pub fn set_grad(&self, index: usize, grad: &[f32]) {
        self.gpu.write(self.tensors[index].grad().unwrap(), grad).unwrap();
    }

    pub fn set_random_grads(&self, step: u32) {
        for (index, view) in self
            .tensors
            .iter()
            .enumerate()
            .filter_map(|(index, tensor)| Some((index, tensor.grad()?)))
        {
            self.set_grad(index, &gradient(view.len, view.dtype, index as u64, step, 1.0));
        }
    }

    pub fn try_step(&mut self) -> wgpu_optim::Result<()> {
        let mut encoder = self.gpu.encoder();
        self.optimizer.step(&mut encoder)?;
        self.gpu.submit(encoder)
    }

    /// `count` steps on the gradients that are in place.
    pub fn repeat(&mut self, count: u32) {
        let mut encoder = self.gpu.encoder();
        (0..count).for_each(|_| self.optimizer.step(&mut encoder).unwrap());
        self.gpu.submit(encoder).unwrap();
    }

    /// One step with this gradient for the first tensor, whose new values it returns.
    pub fn step_with(&mut self, grad: &[f32]) -> Vec<f32> {
        self.set_grad(0, grad);
        self.repeat(1);
        self.values(0)
    }

    pub fn random_steps(&mut self, steps: std::ops::Range<u32>) {
        for step in steps {
            self.set_random_grads(step);
            self.repeat(1);
        }
    }

    pub fn values(&self, index: usize) -> Vec<f32> {
        read(&self.gpu, self.tensors[index].values())
    }

    pub fn state(&self, index: usize) -> TensorState {
        self.optimizer.state(self.tensors[index].name()).unwrap().wait().unwrap()
    }

    pub fn statistics(&self) -> wgpu_optim::Statistics {
        self.optimizer.statistics().unwrap().wait().unwrap()
    }

    /// The bits of every value, average, state and step count.
    pub fn snapshot(&self) -> Vec<Vec<u32>> {
        let of_tensor = |index: usize| {
            let state = self.state(index);
            let average = self
                .optimizer
                .average(self.tensors[index].name())
                .ok()
                .map(|view| read(&self.gpu, view));
            let arrays =
                [self.values(index)].into_iter().chain(average).chain(state.values.into_values());
            arrays.map(|array| bits(&array)).chain([vec![state.step]])
        };
        (0..self.tensors.len()).flat_map(of_tensor).collect()
    }

    pub fn checkpoint(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        pollster::block_on(self.optimizer.save_to(&mut bytes, Contents::StateAndParameters))
            .unwrap();
        bytes
    }

    pub fn load(&mut self, bytes: &[u8]) -> wgpu_optim::Result<wgpu_optim::Loaded> {
        self.optimizer.load_from(std::io::Cursor::new(bytes))
    }
}

/// A safetensors file, open for editing.
pub struct Editable {
    pub metadata: std::collections::HashMap<String, String>,
    pub tensors: std::collections::BTreeMap<String, (safetensors::Dtype, Vec<usize>, Vec<u8>)>,
}

impl Editable {
    pub fn new(bytes: &[u8]) -> Self {
        let (_, header) = safetensors::SafeTensors::read_metadata(bytes).unwrap();
        let file = safetensors::SafeTensors::deserialize(bytes).unwrap();
        let tensors = file.iter().map(|(name, view)| {
            (name.to_owned(), (view.dtype(), view.shape().to_vec(), view.data().to_vec()))
        });
        Self { metadata: header.metadata().clone().unwrap_or_default(), tensors: tensors.collect() }
    }

    /// Edits the JSON under the file's one metadata key.
    pub fn edit_json(&mut self, edit: impl FnOnce(&mut serde_json::Value)) {
        let text = self.metadata.values_mut().next().unwrap();
        let mut json = serde_json::from_str(text).unwrap();
        edit(&mut json);
        *text = json.to_string();
    }

    pub fn floats(&self, name: &str) -> Vec<f32> {
        assert_eq!(self.tensors[name].0, safetensors::Dtype::F32);
        bytemuck::pod_collect_to_vec(&self.tensors[name].2)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let views = self.tensors.iter().map(|(name, (dtype, shape, data))| {
            (name, safetensors::tensor::TensorView::new(*dtype, shape.clone(), data).unwrap())
        });
        safetensors::serialize(views, Some(self.metadata.clone())).unwrap()
    }

    /// The bytes of `original` after `edit`.
    pub fn changed(original: &[u8], edit: impl FnOnce(&mut Self)) -> Vec<u8> {
        let mut file = Self::new(original);
        edit(&mut file);
        file.bytes()
    }
}
