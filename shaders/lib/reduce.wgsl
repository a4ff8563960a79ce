// Sums over a workgroup, always in one order, so that results repeat bit for bit.
// The kernel declares WORKGROUP_SIZE: 64, 128 or 256.

var<workgroup> reduce_terms: array<vec4f, WORKGROUP_SIZE>;

fn sum_of_eight(first: u32, stride: u32) -> vec4f {
    let low = (reduce_terms[first] + reduce_terms[first + stride])
        + (reduce_terms[first + 2u * stride] + reduce_terms[first + 3u * stride]);
    let high = (reduce_terms[first + 4u * stride] + reduce_terms[first + 5u * stride])
        + (reduce_terms[first + 6u * stride] + reduce_terms[first + 7u * stride]);
    return low + high;
}

// The sum of every thread's `term`, in thread 0 only. Call it in uniform control flow, with a
// barrier between two calls.
fn workgroup_sum(thread: u32, term: vec4f) -> vec4f {
    const PARTS = WORKGROUP_SIZE / 8u;
    reduce_terms[thread] = term;
    workgroupBarrier();
    if thread < PARTS {
        reduce_terms[thread] = sum_of_eight(thread, PARTS);
    }
    workgroupBarrier();
    var sum = vec4f();
    if thread == 0u {
        for (var first = 0u; first < PARTS; first += 8u) {
            sum += sum_of_eight(first, 1u);
        }
    }
    return sum;
}
