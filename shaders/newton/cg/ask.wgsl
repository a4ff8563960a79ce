// Hands the caller p, or a point a little way along it.
fn run(at: Place) {
    var question = load(at, CONJUGATE);
    if by_differences() {
        question = load(at, ORIGIN) + nudge() * question;
    }
    store_view(at, question);
}
