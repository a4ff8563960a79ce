// A thread handles a run of RUN_LEN neighbouring elements at a time: 4, 8 or 16, so that even the
// smallest format fills a 16-byte load. Values travel as four quads; the compiler drops those that
// a shorter run leaves unused.

struct Run {
    // The first element, counted from the tile's start.
    at: u32,
    // Under RUN_LEN only in a NARROW kernel, at the end of a tensor or row.
    count: u32,
}

fn valid_quad(values: vec4f, first: u32, run: Run) -> vec4f {
    return select(vec4f(), values, vec4(0u, 1u, 2u, 3u) + first < vec4(run.count));
}

// Zero past the run's end.
fn only_valid(values: Quads, run: Run) -> Quads {
    return Quads(
        valid_quad(values[0], 0u, run),
        select(vec4f(), valid_quad(values[1], 4u, run), RUN_LEN > 4u),
        select(vec4f(), valid_quad(values[2], 8u, run), RUN_LEN > 8u),
        select(vec4f(), valid_quad(values[3], 12u, run), RUN_LEN > 8u),
    );
}

// One random word for each quad, from nothing but the key and the quad's place in its tensor.
fn noise_of(run: Run, key: u32) -> vec4u {
    let quads = ((tile.first + run.at) / 4u + vec4(0u, 1u, 2u, 3u)) ^ vec4(key);
    return vec4(hash(quads.x), hash(quads.y), hash(quads.z), hash(quads.w));
}

// One team's part of a tensor. A team is TEAM_SIZE threads: a whole workgroup, unless tiles are
// short. A table holds only the fields that its kernels read.
struct Tile {
    // The tensor's place in its family.
    member: u32,
    len: u32,
    // The index in the tensor of the first element, modulo 2³².
    first: u32,
    // Where the tile's sums go. It does not depend on buffers or windows.
    partial: u32,
    // The length of each plane of the tile's state segment, and the tile's start in it.
    plane_len: u32,
    plane_offset: u32,
    // Which of the bindings for the caller's buffers hold the tile.
    bank: u32,
    // Word indices in the bindings: of the state segment, of the side storage, and otherwise of
    // the tile's first element.
    param: u32,
    grad: u32,
    output: u32,
    state: u32,
    scales: u32,
    average: u32,
    input: u32,
    side: u32,
}

var<private> tile: Tile;

const TEAMS = WORKGROUP_SIZE / TEAM_SIZE;

// Finds the thread's tile. A spare workgroup has none, and a spare team has an empty one.
fn enter_tile(id: vec3u, count: vec3u, thread: u32) -> bool {
    let first = workgroup_index(id, count) * TEAMS;
    if first >= arrayLength(&tiles) {
        return false;
    }
    // Compilers keep the tile in scalar registers if they see that all threads share it.
    unpack_tile(tiles[first + select(thread / TEAM_SIZE, 0u, TEAMS == 1u)]);
    return true;
}
