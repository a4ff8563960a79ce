// The update: stages, rule, average and formats, in one pass over each tile.

struct Updated {
    p: vec4f,
    s: State,
}

fn update_quad(p: vec4f, g: vec4f, lr: vec4f, state: State, o: Options) -> Updated {
    var s = state;
    let next = update(p, g, lr, &s, o);
    return Updated(next, s);
}

fn update_run(run: Run, record: Record) {
    // Every load comes before the first store, so that all are in flight together.
    let p = full_weights(run, read_param(run));
    let g = staged_gradient(read_grad(run));
    let s = load_state(run);
    let average = read_average(run);
    let lr = rates_of(run, record.options.lr);

    var next = array<Updated, 4>();
    next[0] = update_quad(p[0], g[0], lr[0], s[0], record.options);
    if RUN_LEN > 4u {
        next[1] = update_quad(p[1], g[1], lr[1], s[1], record.options);
    }
    if RUN_LEN > 8u {
        next[2] = update_quad(p[2], g[2], lr[2], s[2], record.options);
        next[3] = update_quad(p[3], g[3], lr[3], s[3], record.options);
    }

    let weights = unless_held(run, p, Quads(next[0].p, next[1].p, next[2].p, next[3].p));
    let noise = noise_of(run, record.noise_key);
    write_param(run, round_weights(run, weights, noise));
    write_copy(run, nearest_copy(weights));
    store_state(run, array(next[0].s, next[1].s, next[2].s, next[3].s), noise);
    write_average(run, averaged(average, weights));
    if ZEROES_GRAD {
        write_grad(run, Words());
    }
}

fn skip_run(run: Run) {
    if HAS_DESTINATION {
        write_param(run, read_param(run));
    }
    if ZEROES_GRAD {
        write_grad(run, Words());
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    if !enter_tile(id, count, thread) {
        return;
    }
    let lane = thread % TEAM_SIZE;
    let runs = count_runs(lane);
    if control.applies != 0u && lane < runs {
        let record = unpack_record(records[tile.member]);
        enter_state();
        // The test comes last, as a software driver would run the body once more before leaving.
        var index = lane;
        loop {
            update_run(run_at(index), record);
            index += TEAM_SIZE;
            if index >= runs {
                break;
            }
        }
    } else if HAS_DESTINATION || ZEROES_GRAD {
        for (var index = lane; index < runs; index += TEAM_SIZE) {
            skip_run(run_at(index));
        }
    }
}
