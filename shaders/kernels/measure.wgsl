// Reads the gradients once: each tile's sum of squares, and the first tensor with a bad value.

struct Measured {
    squares: vec4f,
    // The bits of the largest size. Arithmetic cannot be trusted to notice a NaN.
    largest: u32,
}

fn measure_quad(raw: vec4f, so_far: Measured) -> Measured {
    let sizes = bitcast<vec4u>(raw) & vec4(0x7fffffffu);
    let limit = min(raw_clip_value.x, 1e37 / max(control.loss_scale, 1.0)) * control.loss_scale;
    let clipped = select(raw, clamp(raw, vec4(-limit), vec4(limit)), CLIPS_VALUE);
    let largest = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    return Measured(so_far.squares + squares_of(clipped), max(largest, so_far.largest));
}

fn measure_run(words: Words, so_far: Measured) -> Measured {
    let raw = unpack_grad(words);
    var measured = measure_quad(raw[0], so_far);
    if RUN_LEN > 4u {
        measured = measure_quad(raw[1], measured);
    }
    if RUN_LEN > 8u {
        measured = measure_quad(raw[3], measure_quad(raw[2], measured));
    }
    return measured;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    if !enter_tile(id, count) {
        return;
    }
    let runs = count_runs(thread);
    var measured = Measured();
    // Two loads a round, since one is too few to keep the memory busy.
    if thread < runs {
        var index = thread;
        loop {
            let first = read_grad(run_at(index));
            var second = Words();
            if index + WORKGROUP_SIZE < runs {
                second = read_grad(run_at(index + WORKGROUP_SIZE));
            }
            measured = measure_run(second, measure_run(first, measured));
            index += 2u * WORKGROUP_SIZE;
            if index >= runs {
                break;
            }
        }
    }
    // Under a scale below 1, a finite gradient can still overflow when it is unscaled.
    let most = select(
        0x7f7fffffu,
        bitcast<u32>(3.4e38 * min(control.loss_scale, 1.0)),
        control.loss_scale < 1.0,
    );
    let bad = measured.largest > most;
    if bad {
        atomicMax(&first_bad, ~members[tile.member].index);
    }
    let sum = workgroup_sum(thread, vec4(measured.squares.xyz, f32(bad)));
    if thread == 0u {
        partials[tile.partial] = sum;
    }
}
