// One team for each tensor: joins its tiles' sums into the norms that the rule asked for.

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
    let first_index = workgroup_index(id, count) * (WORKGROUP_SIZE / TEAM_SIZE);
    if control.applies == 0u || first_index >= arrayLength(&members) {
        return;
    }
    let index = first_index + thread / TEAM_SIZE;
    let lane = thread % TEAM_SIZE;
    // A spare team still has to reach the barriers.
    let has_tensor = index < arrayLength(&members);
    var sums = mat2x4f();
    if has_tensor {
        let member = members[index];
        for (var tile = lane; tile < member.partial_count; tile += TEAM_SIZE) {
            sums += probed[member.first_partial + tile];
        }
    }
    let first = team_sum(thread, TEAM_SIZE, sums[0]);
    workgroupBarrier();
    let second = team_sum(thread, TEAM_SIZE, sums[1]);
    if has_tensor && lane == 0u {
        var record = unpack_record(records[index]);
        record.options.norms = Norms(plain_norm(first), plain_norm(second), first.w);
        records[index] = pack_record(record);
    }
}
