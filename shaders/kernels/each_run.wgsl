// The entry point of kernels that only say whether there `is_work`, and what to do in a `visit`.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    if !is_work() || !enter_tile(id, count, thread) {
        return;
    }
    let lane = thread % TEAM_SIZE;
    let runs = count_runs(lane);
    for (var index = lane; index < runs; index += TEAM_SIZE) {
        visit(run_at(index));
    }
}
