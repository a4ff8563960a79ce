// One workgroup for each tensor: joins its tiles' sums into the norms that the rule asked for.

fn plain_norm(squares: vec4f) -> f32 {
    let norm = norm_of(squares);
    return ldexp(norm.root, norm.exponent);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = workgroup_index(id, count);
    if control.applies == 0u || index >= arrayLength(&members) {
        return;
    }
    let member = members[index];
    var sums = mat2x4f();
    for (var tile = thread; tile < member.partial_count; tile += WORKGROUP_SIZE) {
        sums += probed[member.first_partial + tile];
    }
    let first = workgroup_sum(thread, sums[0]);
    workgroupBarrier();
    let second = workgroup_sum(thread, sums[1]);
    if thread == 0u {
        var record = unpack_record(records[index]);
        record.options.norms = Norms(plain_norm(first), plain_norm(second), first.w);
        records[index] = pack_record(record);
    }
}
