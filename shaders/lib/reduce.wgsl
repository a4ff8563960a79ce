// Sums over a workgroup, always in one order, so that results repeat bit for bit.
// The kernel declares WORKGROUP_SIZE: 64, 128 or 256.

var<workgroup> reduce_terms: array<vec4f, WORKGROUP_SIZE>;

// `count` is a multiple of four.
fn sum_of_terms(first: u32, count: u32, stride: u32) -> vec4f {
    var sum = vec4f();
    var at = first;
    loop {
        sum += (reduce_terms[at] + reduce_terms[at + stride])
            + (reduce_terms[at + 2u * stride] + reduce_terms[at + 3u * stride]);
        at += 4u * stride;
        if at >= first + count * stride {
            break;
        }
    }
    return sum;
}

// The sum of the terms of `size` neighbouring threads, in the first of them only. `size` is 4, 16,
// 64, 128 or 256. Call it in uniform control flow, with a barrier between two calls.
fn team_sum(thread: u32, size: u32, term: vec4f) -> vec4f {
    let parts = min(size, 16u);
    reduce_terms[thread] = term;
    workgroupBarrier();
    if size > parts {
        if thread % size < parts {
            reduce_terms[thread] = sum_of_terms(thread, size / parts, parts);
        }
        workgroupBarrier();
    }
    if thread % size == 0u {
        return sum_of_terms(thread, parts, 1u);
    }
    return vec4f();
}

fn workgroup_sum(thread: u32, term: vec4f) -> vec4f {
    return team_sum(thread, WORKGROUP_SIZE, term);
}
