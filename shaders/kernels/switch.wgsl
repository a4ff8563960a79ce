// Puts other weights in the parameters' place, and refreshes their copy.

fn is_work() -> bool {
    return true;
}

fn for_evaluation(run: Run, p: Quads) -> Quads {
    let s = load_state(run);
    let o = unpack_record(records[tile.member]).options;
    return Quads(
        evaluation_weights(p[0], s[0], o),
        evaluation_weights(p[1], s[1], o),
        evaluation_weights(p[2], s[2], o),
        evaluation_weights(p[3], s[3], o),
    );
}

fn for_training(run: Run, p: Quads) -> Quads {
    let s = load_state(run);
    let o = unpack_record(records[tile.member]).options;
    return Quads(
        training_weights(p[0], s[0], o),
        training_weights(p[1], s[1], o),
        training_weights(p[2], s[2], o),
        training_weights(p[3], s[3], o),
    );
}

// f32 weights trade places with the average, and convert to and from evaluation weights in place.
fn switch_in_place(run: Run, shown: Words) -> Words {
    var average = read_average(run);
    var training = shown;
    if control.previous_weights == AVERAGE_WEIGHTS {
        training = average;
        average = shown;
    } else if control.previous_weights == EVALUATION_WEIGHTS {
        training = nearest_param(for_training(run, unpack_param(shown)));
    }
    if control.weights == AVERAGE_WEIGHTS {
        write_average(run, training);
        return average;
    }
    write_average(run, average);
    if control.weights == EVALUATION_WEIGHTS {
        return nearest_param(for_evaluation(run, unpack_param(training)));
    }
    return training;
}

// 16 bits cannot hold the others exactly, so the training weights wait in a stash.
fn switch_with_stash(run: Run, shown: Words) -> Words {
    var training = shown;
    if control.previous_weights == TRAINING_WEIGHTS {
        write_stash(run, shown);
    } else {
        training = read_stash(run);
    }
    if control.weights == AVERAGE_WEIGHTS {
        return nearest_param(unpack_f32(read_average(run)));
    }
    if control.weights == EVALUATION_WEIGHTS && EVALUATES {
        return nearest_param(for_evaluation(run, full_weights(run, training)));
    }
    return training;
}

fn visit(run: Run) {
    var shown = read_param(run);
    if control.weights != control.previous_weights {
        if HAS_STASH {
            shown = switch_with_stash(run, shown);
        } else if PARAM_IS_F32 {
            shown = switch_in_place(run, shown);
        }
    }
    write_param(run, shown);
    write_copy(run, nearest_copy(unpack_param(shown)));
}
