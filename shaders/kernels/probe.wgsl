// Sums the squares of a rule's two terms over each tile, ahead of the update. No state changes.

fn probe_quad(p: vec4f, g: vec4f, state: State, o: Options) -> mat2x4f {
    var s = state;
    return probe(p, g, &s, o);
}

fn squares_of_run(values: Quads) -> vec4f {
    var sum = squares_of(values[0]);
    if RUN_LEN > 4u {
        sum += squares_of(values[1]);
    }
    if RUN_LEN > 8u {
        sum += squares_of(values[2]) + squares_of(values[3]);
    }
    return sum;
}

fn probe_run(run: Run, o: Options) -> mat2x4f {
    let p = full_weights(run, read_param(run));
    let g = staged_gradient(read_grad(run));
    let s = load_state(run);
    let terms = array(
        probe_quad(p[0], g[0], s[0], o),
        probe_quad(p[1], g[1], s[1], o),
        probe_quad(p[2], g[2], s[2], o),
        probe_quad(p[3], g[3], s[3], o),
    );
    let first = only_valid(Quads(terms[0][0], terms[1][0], terms[2][0], terms[3][0]), run);
    let second = only_valid(Quads(terms[0][1], terms[1][1], terms[2][1], terms[3][1]), run);
    keep_for_orthogonalizing(run, first);
    return mat2x4f(vec4(squares_of_run(first).xyz, f32(run.count)), squares_of_run(second));
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    if control.applies == 0u || !enter_tile(id, count, thread) {
        return;
    }
    let lane = thread % TEAM_SIZE;
    let runs = count_runs(lane);
    let o = unpack_record(records[tile.member]).options;
    enter_state();
    var sums = mat2x4f();
    if lane < runs {
        var index = lane;
        loop {
            sums += probe_run(run_at(index), o);
            index += TEAM_SIZE;
            if index >= runs {
                break;
            }
        }
    }
    let first = team_sum(thread, TEAM_SIZE, sums[0]);
    workgroupBarrier();
    let second = team_sum(thread, TEAM_SIZE, sums[1]);
    if lane == 0u && tile.len != 0u {
        probed[tile.partial] = mat2x4f(first, second);
    }
}
