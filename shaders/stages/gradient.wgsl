// Unscales and clips a gradient, as `decide` settled for this step.

fn staged_quad(raw: vec4f) -> vec4f {
    var g = raw * control.early_factor;
    if SKIPS_NON_FINITE {
        let limit = min(
            control.limit,
            GRADIENT_LIMIT / max(control.late_factor, GRADIENT_LIMIT / 1e37),
        );
        g = clamp(g, vec4(-limit), vec4(limit));
    } else if CLIPS_VALUE {
        // Unlike `clamp`, this leaves a NaN in sight.
        g = select(g, sign(g) * control.limit, abs(g) > vec4(control.limit));
    }
    if CLIPS_NORM {
        g *= control.late_factor;
    }
    return select(g, -g, MAXIMIZES);
}

fn staged_gradient(words: Words) -> Quads {
    let raw = unpack_grad(words);
    return Quads(
        staged_quad(raw[0]),
        staged_quad(raw[1]),
        staged_quad(raw[2]),
        staged_quad(raw[3]),
    );
}
