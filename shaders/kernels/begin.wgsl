// Starts averages, copies and state from the parameters. It runs until a step has been applied, so
// the caller may fill the parameters after building the optimizer.

fn is_work() -> bool {
    return control.applied_steps == 0u && control.previous_weights == TRAINING_WEIGHTS;
}

fn started(p: vec4f, lr: vec4f, o: Options) -> State {
    var s = State();
    start(p, lr, &s, o);
    return s;
}

fn visit(run: Run) {
    let p = full_weights(run, read_param(run));
    write_average(run, nearest_f32(p));
    write_copy(run, nearest_copy(p));
    if STARTS {
        let record = unpack_record(records[tile.member]);
        let o = record.options;
        let lr = rates_of(run, o.lr);
        let states = array(
            started(p[0], lr[0], o),
            started(p[1], lr[1], o),
            started(p[2], lr[2], o),
            started(p[3], lr[3], o),
        );
        store_state(run, states, noise_of(run, record.noise_key));
    }
}
