// Settles one step: whether it applies, how its gradients are scaled, and the next loss scale.

// Every partial sum meets here, in the order of the tensors' names. Valid in thread 0.
fn total_squares(thread: u32) -> vec4f {
    var sum = vec4f();
    // The array is padded to whole rounds. Four loads a round keep the memory busy.
    for (var at = thread; at < arrayLength(&partials); at += 4u * WORKGROUP_SIZE) {
        sum += (partials[at] + partials[at + WORKGROUP_SIZE])
            + (partials[at + 2u * WORKGROUP_SIZE] + partials[at + 3u * WORKGROUP_SIZE]);
    }
    return workgroup_sum(thread, sum);
}

fn set_factors(squares: vec4f) {
    let unscale = 1.0 / (control.loss_scale * request.micro_batches);
    // The norm may be past f32's range. 2^−excess brings it back, and goes into the early factor.
    var excess = 0;
    var late_factor = 1.0;
    if CLIPS_NORM {
        let raw = norm_of(squares);
        let scale = frexp(unscale);
        let norm = frexp(raw.root * scale.fract);
        let exponent = norm.exp + scale.exp + raw.exponent;
        excess = clamp(exponent - 60, 0, 120);
        let reduced = ldexp(norm.fract, clamp(exponent - excess, -100, 100));
        late_factor = min(request.clip_norm / (reduced + 1e-6), ldexp(1.0, excess));
    }
    control.squares = squares;
    control.unscale = unscale;
    control.early_factor = ldexp(unscale, -excess);
    control.limit = select(1e37, ldexp(request.clip_value, -excess), CLIPS_VALUE);
    control.late_factor = late_factor;
    control.clip_factor = ldexp(late_factor, -excess);
}

fn one_more(count: u32) -> u32 {
    return max(count, count + 1u);
}

fn count_applied() {
    control.applied_steps = one_more(control.applied_steps);
    control.skips_in_a_row = 0u;
    control.growth_count += 1u;
    if control.growth_count >= request.growth_interval {
        control.growth_count = 0u;
        control.loss_scale = min(control.loss_scale * request.growth_factor, 0x1p60f);
    }
}

fn count_skipped(tensor: u32) {
    control.skipped_steps = one_more(control.skipped_steps);
    control.skips_in_a_row = one_more(control.skips_in_a_row);
    control.bad_tensor = tensor;
    control.growth_count = 0u;
    control.loss_scale = max(control.loss_scale * request.backoff_factor, 0x1p-60f);
    if control.skips_in_a_row >= request.max_skips {
        control.alarm = control.skipped_steps;
        control.alarm_run = control.skips_in_a_row;
    }
}

fn decide(thread: u32) {
    var squares = vec4f();
    if SKIPS_NON_FINITE || CLIPS_NORM {
        squares = total_squares(thread);
    }
    if thread != 0u {
        return;
    }
    // `measure` keeps the complement of the least bad index, so that zero means none.
    let bad_tensor = ~first_bad;
    first_bad = 0u;
    control.applies = 0u;
    control.previous_weights = control.weights;
    if request.is_step == 0u {
        control.weights = select(request.weights, control.weights, request.weights == NONE);
    } else if control.weights == TRAINING_WEIGHTS {
        set_factors(squares);
        control.average_share = request.average_share;
        if SKIPS_NON_FINITE && bad_tensor != NONE {
            count_skipped(bad_tensor);
        } else {
            control.applies = 1u;
            count_applied();
        }
    }
}
