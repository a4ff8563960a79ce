// A thread's share of the caller's view. Past the view's end, loads give zero and stores do nothing.

fn load_view(at: Place) -> Share {
    let index = indices(at);
    return Share(load_four(index.x), load_four(index.y), load_four(index.z), load_four(index.w));
}

fn store_view(at: Place, share: Share) {
    let index = indices(at);
    store_four(index.x, share[0]);
    store_four(index.y, share[1]);
    store_four(index.z, share[2]);
    store_four(index.w, share[3]);
}
