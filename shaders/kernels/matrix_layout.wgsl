// Moves matrices between side storage and the products' layout: tall, and padded with zeros to whole
// tiles. On the way in (PACKS), each is divided by its norm. A thread takes four elements.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) count: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = workgroup_index(id, count) * WORKGROUP_SIZE + thread;
    let quads_in_a_row = batch.short / 4u;
    let matrix = index / (batch.long * quads_in_a_row);
    if control.applies == 0u || matrix >= batch.matrices {
        return;
    }
    let header = batch.side + matrix * batch.side_stride;
    let rows = side[header + SIDE_ROWS];
    let columns = side[header + SIDE_COLUMNS];
    let along = index / quads_in_a_row % batch.long;
    let across = index % quads_in_a_row * 4u + vec4(0u, 1u, 2u, 3u);
    let inside = select(vec4(false), across < vec4(min(rows, columns)), along < max(rows, columns));
    let element = select(across * columns + along, along * columns + across, rows >= columns);
    let at = header + side[header + SIDE_BODY] + select(vec4u(), element, inside);
    if PACKS {
        let o = unpack_record(records[side[header + SIDE_MEMBER]]).options;
        let values = bitcast<vec4f>(vec4(side[at.x], side[at.y], side[at.z], side[at.w]));
        product[index] = select(vec4f(), values / max(o.norms.first, max(o.ns_eps, 1e-37)), inside);
        return;
    }
    let words = bitcast<vec4u>(product[index]);
    for (var lane = 0; lane < 4; lane++) {
        if inside[lane] {
            side[at[lane]] = words[lane];
        }
    }
}
