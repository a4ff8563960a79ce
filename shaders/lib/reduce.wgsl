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
        if at >= count * stride {
            break;
        }
    }
    return sum;
}

// The sum of every thread's `term`, in thread 0 only. Call it in uniform control flow, with a
// barrier between two calls.
fn workgroup_sum(thread: u32, term: vec4f) -> vec4f {
    const PARTS = 16u;
    reduce_terms[thread] = term;
    workgroupBarrier();
    if thread < PARTS {
        reduce_terms[thread] = sum_of_terms(thread, WORKGROUP_SIZE / PARTS, PARTS);
    }
    workgroupBarrier();
    if thread == 0u {
        return sum_of_terms(0u, PARTS, 1u);
    }
    return vec4f();
}
