// A dispatch with too many workgroups for one dimension is folded into two. The last row may have
// spare workgroups, so kernels check this index.
fn workgroup_index(id: vec3u, count: vec3u) -> u32 {
    return id.y * count.x + id.x;
}
