//! The layers' kernels, and what each one binds. Parameters and their gradients are f32 or bf16;
//! activations are f32. Every side of a matrix is a multiple of 4.

use wgpu_optim::wgpu::{self, ComputePipeline, util::DeviceExt};
use wgpu_optim::{Dtype, Gpu, Tensor, View};

const WORKGROUP: u64 = 64;

/// A kernel with its buffers.
#[derive(Clone)]
pub struct Dispatch {
    pipeline: ComputePipeline,
    bindings: wgpu::BindGroup,
    workgroups: u32,
}

/// Records `dispatches` as one pass.
pub fn record<'a>(
    encoder: &mut wgpu::CommandEncoder,
    dispatches: impl IntoIterator<Item = &'a Dispatch>,
) {
    let mut pass = encoder.begin_compute_pass(&Default::default());
    for dispatch in dispatches {
        pass.set_pipeline(&dispatch.pipeline);
        pass.set_bind_group(0, &dispatch.bindings, &[]);
        pass.dispatch_workgroups(dispatch.workgroups, 1, 1);
    }
}

/// What flows between two layers: a row for each example.
pub struct Activations {
    pub values: View,
    pub grads: View,
}

/// A dense layer's dispatches.
pub struct Dense {
    pub forward: Dispatch,
    pub backward_inputs: Dispatch,
    pub backward_parameters: Dispatch,
}

/// The compiled kernels. Any number of models can share them.
#[derive(Clone)]
pub struct Layers {
    pub gpu: Gpu,
    /// The type of parameters and their gradients.
    pub dtype: Dtype,
    dense: [ComputePipeline; 3],
    embedding: [ComputePipeline; 2],
    cross_entropy: ComputePipeline,
    curvature: ComputePipeline,
}

impl Layers {
    pub fn new(gpu: &Gpu, dtype: Dtype) -> anyhow::Result<Self> {
        let format = match dtype {
            Dtype::F32 => include_str!("shaders/f32.wgsl"),
            Dtype::Bf16 => include_str!("shaders/bf16.wgsl"),
            other => anyhow::bail!("the layers have no {} kernels; use f32 or bf16", other.name()),
        };
        let compile = |source: &str, entry_point: &str| {
            let module = gpu.device().create_shader_module(wgpu::ShaderModuleDescriptor {
                label: Some(entry_point),
                source: wgpu::ShaderSource::Wgsl([format, source].concat().into()),
            });
            gpu.device().create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(entry_point),
                layout: None,
                module: &module,
                entry_point: Some(entry_point),
                compilation_options: Default::default(),
                cache: None,
            })
        };
        Ok(Self {
            gpu: gpu.clone(),
            dtype,
            dense: ["forward", "backward_inputs", "backward_parameters"]
                .map(|entry_point| compile(include_str!("shaders/dense.wgsl"), entry_point)),
            embedding: ["forward", "backward"]
                .map(|entry_point| compile(include_str!("shaders/embedding.wgsl"), entry_point)),
            cross_entropy: compile(include_str!("shaders/cross_entropy.wgsl"), "cross_entropy"),
            curvature: compile(include_str!("shaders/curvature.wgsl"), "blend_curvature"),
        })
    }

    /// `weight` has a row for each input. With `rectified`, the inputs pass through a ReLU first.
    pub fn dense(
        &self,
        [weight, bias]: [&Tensor; 2],
        inputs: &Activations,
        outputs: &Activations,
        rectified: bool,
    ) -> Dense {
        let [fan_in, fan_out] = [0, 1].map(|side| weight.shape()[side] as u32 / 4);
        let rows = (inputs.values.len / 16) as u32 / fan_in;
        let shape = [rows, fan_in, fan_out, if rectified { 0.0 } else { f32::MIN }.to_bits()];
        let [forward, backward_inputs, backward_parameters] = &self.dense;
        let (input, weights, output_grads) =
            ((1, &inputs.values), (2, weight.values()), (5, &outputs.grads));
        Dense {
            forward: self.bind(
                forward,
                shape,
                &[input, weights, (3, bias.values()), (4, &outputs.values)],
                outputs.values.len / 16,
            ),
            backward_inputs: self.bind(
                backward_inputs,
                shape,
                &[input, weights, output_grads, (6, &inputs.grads)],
                inputs.grads.len / 16,
            ),
            backward_parameters: self.bind(
                backward_parameters,
                shape,
                &[input, output_grads, (7, grad(weight)), (8, grad(bias))],
                weight.values().len / 16,
            ),
        }
    }

    /// The forward and the backward dispatch of a lookup.
    pub fn embedding(&self, table: &Tensor, tokens: &View, outputs: &Activations) -> [Dispatch; 2] {
        let shape = [tokens.len as u32, table.shape()[1] as u32 / 4, 0, 0];
        let [forward, backward] = &self.embedding;
        let looked_up = [(1, tokens), (2, table.values()), (3, &outputs.values)];
        let summed = [(1, tokens), (4, &outputs.grads), (5, grad(table))];
        [
            self.bind(forward, shape, &looked_up, outputs.values.len / 4),
            self.bind(backward, shape, &summed, table.values().len / 4),
        ]
    }

    /// Fills `scores` with two numbers for each label, and the logits' gradients. With
    /// `draws_labels`, it takes labels from the model's own predictions.
    pub fn cross_entropy(
        &self,
        logits: &Activations,
        classes: u32,
        labels: &View,
        scores: &View,
        draws_labels: bool,
    ) -> Dispatch {
        let shape = [labels.len as u32, classes, classes.div_ceil(4), draws_labels.into()];
        let views = [(1, &logits.values), (2, labels), (3, &logits.grads), (4, scores)];
        self.bind(&self.cross_entropy, shape, &views, labels.len)
    }

    /// Moves `curvature` by `share` towards the estimate from `tensor`'s gradient.
    pub fn curvature(
        &self,
        tensor: &Tensor,
        curvature: &View,
        examples: usize,
        share: f32,
    ) -> Dispatch {
        let blend = [(examples as f32).to_bits(), share.to_bits(), 0, 0];
        self.bind(&self.curvature, blend, &[(1, grad(tensor)), (2, curvature)], curvature.len / 4)
    }

    /// Puts `uniform` at binding 0, and each view at its number.
    fn bind(
        &self,
        pipeline: &ComputePipeline,
        uniform: [u32; 4],
        views: &[(u32, &View)],
        threads: u64,
    ) -> Dispatch {
        let uniform = self.gpu.device().create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents: bytemuck::bytes_of(&uniform),
            usage: wgpu::BufferUsages::UNIFORM,
        });
        let entries: Vec<_> = std::iter::once((0, uniform.as_entire_binding()))
            .chain(views.iter().map(|(binding, view)| (*binding, view.binding())))
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let bindings = self.gpu.device().create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &entries,
        });
        Dispatch {
            pipeline: pipeline.clone(),
            bindings,
            workgroups: threads.div_ceil(WORKGROUP) as u32,
        }
    }
}

fn grad(tensor: &Tensor) -> &View {
    tensor.grad().expect("an arena gives every tensor a gradient")
}
