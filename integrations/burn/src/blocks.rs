//! Keeps the stepped parameters side by side in a few of Burn's allocations. Burn gives each
//! parameter a buffer of its own at first, and each buffer would cost a dispatch.

use crate::Result;
use crate::members::Members;
use crate::memory::{Lease, view};
use burn_cubecl::cubecl::server::Handle;
use burn_cubecl::tensor::CubeTensor;
use std::ops::Range;
use wgpu_optim::View;

/// The most bytes in a block of several tensors. Holding one of them keeps the whole block alive.
const BLOCK_BYTES: u64 = 32 << 20;

/// Where some neighbouring members lie in one allocation.
#[derive(Debug)]
pub(crate) struct Block {
    pub members: Range<usize>,
    bytes: Vec<Range<u64>>,
    size: u64,
}

impl Block {
    pub fn plan(members: &Members) -> Vec<Self> {
        let alignment = members.device.client().properties().memory.alignment.max(16);
        let mut blocks = Vec::<Self>::new();
        for (index, member) in members.list.iter().enumerate() {
            let size = (member.shape.num_elements() * member.dtype.size()) as u64;
            let open = blocks.pop_if(|block| block.size + size <= BLOCK_BYTES);
            let mut block =
                open.unwrap_or(Self { members: index..index, bytes: Vec::new(), size: 0 });
            block.members.end += 1;
            block.bytes.push(block.size..block.size + size);
            block.size += size.next_multiple_of(alignment);
            blocks.push(block);
        }
        blocks
    }

    /// Uninitialized memory for the block.
    pub fn allocate(&self, lease: &Lease) -> Handle {
        lease.client.empty(self.size as usize)
    }

    /// The members as tensors in `memory`.
    pub fn tensors(&self, memory: &Handle, members: &Members, lease: &Lease) -> Vec<CubeTensor> {
        let places = members.list[self.members.clone()].iter().zip(&self.bytes);
        let tensors = places.map(|(member, bytes)| {
            let part = memory.clone().offset_start(bytes.start);
            let part = part.offset_end(memory.size() - bytes.end);
            let (client, device) = (lease.client.clone(), members.device.clone());
            CubeTensor::new_contiguous(client, device, member.shape.clone(), part, member.dtype)
        });
        tensors.collect()
    }

    /// The members as views of `memory`.
    pub fn views(
        &self,
        memory: &Handle,
        members: &Members,
        lease: &mut Lease,
    ) -> Result<Vec<View>> {
        let (buffer, start) = lease.pin(memory.clone())?;
        let places = members.list[self.members.clone()].iter().zip(&self.bytes);
        let views = places
            .map(|(member, bytes)| view(&buffer, start + bytes.start, &member.shape, member.dtype));
        Ok(views.collect())
    }

    /// Whether `values` are still the members' tensors in `memory`.
    pub fn holds(&self, memory: &Handle, values: &[CubeTensor]) -> bool {
        values.iter().zip(&self.bytes).all(|(tensor, bytes)| {
            std::ptr::eq(tensor.handle.memory.descriptor(), memory.memory.descriptor())
                && tensor.handle.offset_start == Some(bytes.start)
                && tensor.is_contiguous()
                && !tensor.meta.is_tiled()
        })
    }
}

/// Whether nothing else can read `memory`: no tensor, no pending read and no unsubmitted kernel.
pub(crate) fn is_private(memory: &Handle) -> bool {
    memory.can_mut() && !memory.memory.is_bound()
}
