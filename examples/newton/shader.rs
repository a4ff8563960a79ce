//! The plain wgpu that any program needs to run its own WGSL.

use wgpu_optim::{Gpu, View, wgpu};

/// One entry point of a shader, bound and ready to record.
#[derive(Clone)]
pub struct Pass {
    pipeline: wgpu::ComputePipeline,
    bind_group: wgpu::BindGroup,
    workgroups: u32,
}

impl Pass {
    /// `views` pairs each binding that the entry point uses with its view.
    pub fn new(
        gpu: &Gpu,
        wgsl: &str,
        entry: &str,
        views: &[(u32, &View)],
        workgroups: u32,
    ) -> Self {
        let device = gpu.device();
        let source = wgpu::ShaderSource::Wgsl(wgsl.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(entry),
            layout: None,
            module: &device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: Some(entry),
            compilation_options: Default::default(),
            cache: None,
        });
        let entries: Vec<_> = views
            .iter()
            .map(|&(binding, view)| wgpu::BindGroupEntry { binding, resource: view.binding() })
            .collect();
        let layout = &pipeline.get_bind_group_layout(0);
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        Self { bind_group: device.create_bind_group(&descriptor), pipeline, workgroups }
    }
}

/// Code that records `passes` in order, as a `Problem` wants it.
pub fn recorder(passes: &[Pass]) -> impl Fn(&mut wgpu::CommandEncoder) + use<> {
    let passes = passes.to_vec();
    move |encoder| {
        let mut compute = encoder.begin_compute_pass(&Default::default());
        for Pass { pipeline, bind_group, workgroups } in &passes {
            compute.set_pipeline(pipeline);
            compute.set_bind_group(0, bind_group, &[]);
            compute.dispatch_workgroups(*workgroups, 1, 1);
        }
    }
}
