// Visits all of a tile. Neighbouring threads take neighbouring runs.

fn count_runs(lane: u32) -> u32 {
    return (tile.len + RUN_LEN - 1u) / RUN_LEN;
}

fn run_at(index: u32) -> Run {
    let at = index * RUN_LEN;
    return Run(at, select(RUN_LEN, min(RUN_LEN, tile.len - at), NARROW));
}
