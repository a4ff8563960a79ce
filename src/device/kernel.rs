//! Compute pipelines, and dispatches that are ready to record.

use super::Gpu;
use crate::{Error, Result, View, wgpu};
use std::sync::PoisonError;

/// How a kernel uses a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Uniform,
    Read,
    Write,
}

/// A range of a buffer, to bind.
#[derive(Clone, Debug)]
pub(crate) struct Slice {
    pub buffer: wgpu::Buffer,
    pub offset: u64,
    pub size: u64,
}

impl From<&wgpu::Buffer> for Slice {
    fn from(buffer: &wgpu::Buffer) -> Self {
        Self { buffer: buffer.clone(), offset: 0, size: buffer.size() }
    }
}

impl Slice {
    /// `size` bytes, from `start` bytes in.
    pub fn part(&self, start: u64, size: u64) -> Self {
        Self { buffer: self.buffer.clone(), offset: self.offset + start, size }
    }
}

/// A compiled shader whose entry point is `main` and whose bindings are 0, 1, ... of group 0.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

/// A kernel with its bindings and its grid.
#[derive(Clone, Debug)]
pub(crate) struct Dispatch {
    pipeline: wgpu::ComputePipeline,
    bind_group: wgpu::BindGroup,
    grid: [u32; 2],
}

impl Gpu {
    /// Compiles `source`, or finds it compiled. Workgroup memory starts undefined.
    pub(crate) fn kernel(&self, label: &str, source: &str, bindings: &[Access]) -> Result<Kernel> {
        let cache = || self.0.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = cache().get(source) {
            return Ok(kernel.clone());
        }
        Error::check_limit(
            || format!("the number of storage buffers that the kernel of {label} binds"),
            bindings.iter().filter(|access| **access != Access::Uniform).count() as u64,
            self.limits().max_storage_buffers_per_shader_stage.into(),
            "request a higher `max_storage_buffers_per_shader_stage` for the device, or go without the average or the copy",
        )?;
        let kernel = self.guarded(|| self.compile(label, source, bindings))?;
        cache().insert(source.into(), kernel.clone());
        Ok(kernel)
    }

    fn compile(&self, label: &str, source: &str, bindings: &[Access]) -> Kernel {
        let (device, label) = (self.device(), Some(label));
        let entry = |(binding, access): (u32, &Access)| {
            let ty = match access {
                Access::Uniform => wgpu::BufferBindingType::Uniform,
                _ => wgpu::BufferBindingType::Storage { read_only: *access == Access::Read },
            };
            let ty =
                wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
            wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty,
                count: None,
            }
        };
        let entries: Vec<_> = (0..).zip(bindings).map(entry).collect();
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &entries,
        });
        let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label,
            source: wgpu::ShaderSource::Wgsl(source.into()),
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &[Some(&layout)],
                immediate_size: 0,
            })),
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Kernel { pipeline, layout }
    }

    /// Binds `kernel` for at least `workgroups` workgroups. A count too large for one dimension
    /// folds into two, so kernels find their place with `workgroup_index` and check it.
    pub(crate) fn dispatch(
        &self,
        kernel: &Kernel,
        bindings: &[Slice],
        workgroups: u64,
    ) -> Result<Dispatch> {
        let grid =
            crate::plan::grid(workgroups, self.limits().max_compute_workgroups_per_dimension)?;
        let entries: Vec<_> = (0..)
            .zip(bindings)
            .map(|(binding, Slice { buffer, offset, size })| {
                let range = wgpu::BufferBinding {
                    buffer,
                    offset: *offset,
                    size: wgpu::BufferSize::new(*size),
                };
                wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(range) }
            })
            .collect();
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &kernel.layout, entries: &entries };
        let bind_group = self.guarded(|| self.device().create_bind_group(&descriptor))?;
        Ok(Dispatch { pipeline: kernel.pipeline.clone(), bind_group, grid })
    }

    /// A binding that covers `view`, and the index in it of the view's first word.
    pub(crate) fn cover(
        &self,
        view: &View,
        describe: impl FnOnce() -> String,
    ) -> Result<(Slice, u32)> {
        let lead = view.offset % u64::from(self.limits().min_storage_buffer_offset_alignment);
        let size = lead + view.padded_size();
        let remedy = "request a larger `max_storage_buffer_binding_size` for the device, or split the tensor";
        Error::check_limit(
            || format!("the byte size of {}", describe()),
            size,
            self.limits().max_storage_buffer_binding_size,
            remedy,
        )?;
        Ok((
            Slice { buffer: view.buffer.clone(), offset: view.offset - lead, size },
            (lead / 4) as u32,
        ))
    }

    fn check_table(&self, what: &str, bytes: u64) -> Result<()> {
        let remedy = "use fewer tensors or parameters in one optimizer, or request a larger `max_storage_buffer_binding_size`";
        Error::check_limit(
            || format!("the byte size of {what}"),
            bytes,
            self.limits().max_storage_buffer_binding_size,
            remedy,
        )
    }

    /// A zeroed storage binding of exactly `bytes`, so that `arrayLength` counts its entries.
    pub(crate) fn table(&self, what: &str, bytes: u64) -> Result<Slice> {
        self.check_table(what, bytes)?;
        Ok(Slice { buffer: self.allocate(what, bytes, super::WORKING)?, offset: 0, size: bytes })
    }

    /// A storage binding that holds exactly `entries`, and never changes.
    pub(crate) fn constant_table<T: bytemuck::Pod>(
        &self,
        what: &str,
        entries: &[T],
    ) -> Result<Slice> {
        let size = size_of_val(entries) as u64;
        self.check_table(what, size)?;
        Ok(Slice {
            buffer: self.upload(
                what,
                bytemuck::cast_slice(entries),
                wgpu::BufferUsages::STORAGE,
            )?,
            offset: 0,
            size,
        })
    }

    /// As [`constant_table`](Self::constant_table) for each of `tables`, in few buffers.
    pub(crate) fn constant_tables(
        &self,
        what: &str,
        tables: impl IntoIterator<Item = Vec<u32>>,
    ) -> Result<Vec<Slice>> {
        let limits = crate::plan::Limits::from(self.limits());
        let mut tables = tables.into_iter().peekable();
        let mut slices = Vec::new();
        while let Some(mut words) = tables.next() {
            let mut ranges = vec![(0, words.len())];
            let next_start =
                |words: &[u32]| words.len().next_multiple_of(limits.alignment as usize / 4);
            while let Some(table) = tables.next_if(|table| {
                4 * (next_start(&words) + table.len()) as u64 <= limits.own_buffer()
            }) {
                words.resize(next_start(&words), 0);
                ranges.push((words.len(), table.len()));
                words.extend(table);
            }
            let all = self.constant_table(what, &words)?;
            slices.extend(
                ranges.into_iter().map(|(start, len)| all.part(4 * start as u64, 4 * len as u64)),
            );
        }
        Ok(slices)
    }

    /// A uniform binding that holds `value`.
    pub(crate) fn uniform<T: bytemuck::Pod>(&self, value: &T) -> Result<Slice> {
        Ok(Slice::from(&self.upload(
            "kernel arguments",
            bytemuck::bytes_of(value),
            wgpu::BufferUsages::UNIFORM,
        )?))
    }
}

/// Records `dispatches`, in order, as one compute pass, and says how many there were.
pub(crate) fn record<'a>(
    encoder: &mut wgpu::CommandEncoder,
    dispatches: impl IntoIterator<Item = &'a Dispatch>,
) -> usize {
    let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
        label: Some("wgpu-optim"),
        timestamp_writes: None,
    });
    let mut count = 0;
    for dispatch in dispatches {
        pass.set_pipeline(&dispatch.pipeline);
        pass.set_bind_group(0, &dispatch.bind_group, &[]);
        pass.dispatch_workgroups(dispatch.grid[0], dispatch.grid[1], 1);
        count += 1;
    }
    count
}
