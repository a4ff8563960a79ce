// What a step still owes to elements that the rule does not reach: their average moves, their
// destination is filled, and a frozen tensor's gradient is zeroed.

fn is_work() -> bool {
    return true;
}

fn visit(run: Run) {
    let visible = read_param(run);
    if control.applies != 0u {
        write_average(run, averaged(read_average(run), full_weights(run, visible)));
    }
    if HAS_DESTINATION {
        write_param(run, visible);
    }
    write_grad(run, Words());
}
