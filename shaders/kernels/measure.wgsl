// Reads the gradients once: each tile's sum of squares, and the first tensor with a bad value.

struct Measured {
    squares: vec4f,
    largest: f32,
    // A word's sign bits are set where an exponent was all ones. Once a NaN or an infinity is a
    // float, WGSL promises nothing about it, so this test is on the raw words.
    non_finite: u32,
}

fn non_finite_bits(words: vec4u) -> u32 {
    let carried = (words & vec4(GRAD_EXPONENTS)) + (GRAD_EXPONENTS & ~(GRAD_EXPONENTS << 1u));
    return (carried.x | carried.y) | (carried.z | carried.w);
}

fn measure_quad(raw: vec4f, so_far: Measured) -> Measured {
    let sizes = abs(raw);
    let limit = min(raw_clip_value.x, 1e37 / max(control.loss_scale, 1.0)) * control.loss_scale;
    let clipped = select(raw, clamp(raw, vec4(-limit), vec4(limit)), CLIPS_VALUE);
    let largest = max(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), so_far.largest);
    return Measured(so_far.squares + squares_of(clipped), largest, so_far.non_finite);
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
    measured.non_finite |= (non_finite_bits(words[0]) | non_finite_bits(words[1]))
        | (non_finite_bits(words[2]) | non_finite_bits(words[3]));
    return measured;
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
    var measured = Measured();
    // Two loads a round, since one is too few to keep the memory busy.
    if lane < runs {
        var index = lane;
        loop {
            let first = read_grad(run_at(index));
            var second = Words();
            if index + TEAM_SIZE < runs {
                second = read_grad(run_at(index + TEAM_SIZE));
            }
            measured = measure_run(second, measure_run(first, measured));
            index += 2u * TEAM_SIZE;
            if index >= runs {
                break;
            }
        }
    }
    // Under a scale below 1, a finite gradient can still overflow when it is unscaled.
    let overflows = control.loss_scale < 1.0 && measured.largest > 3.4e38 * control.loss_scale;
    let bad = overflows || (measured.non_finite & (GRAD_EXPONENTS << 1u) & ~GRAD_EXPONENTS) != 0u;
    if bad {
        atomicMax(&first_bad, ~members[tile.member].index);
    }
    let sum = team_sum(thread, TEAM_SIZE, vec4(measured.squares.xyz, f32(bad)));
    if lane == 0u && tile.len != 0u {
        partials[tile.partial] = sum;
    }
}
