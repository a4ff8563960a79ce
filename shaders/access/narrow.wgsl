// Word-by-word access to BUFFER, for unaligned data and tensors' ends. Of a run's `most` bytes from
// the word `at`, only the first `bytes` belong to the tensor. The rest read as zero.

fn load_vector_BUFFER(at: u32, bytes: i32) -> vec4u {
    // Past the end, the last word is read again and masked, which costs less than a branch.
    let last = u32(i32(at) + ((bytes - 1) >> 2u));
    let words = vec4(
        BUFFER[min(at, last)],
        BUFFER[min(at + 1u, last)],
        BUFFER[min(at + 2u, last)],
        BUFFER[min(at + 3u, last)],
    );
    let left = bytes - vec4(0, 4, 8, 12);
    return select(select(vec4u(), words & vec4(0xffffu), left > vec4(0)), words, left >= vec4(4));
}

fn load_BUFFER(at: u32, most: u32, bytes: u32) -> Words {
    var words = Words();
    words[0] = load_vector_BUFFER(at, i32(bytes));
    if most > 16u {
        words[1] = load_vector_BUFFER(at + 4u, i32(bytes) - 16);
    }
    if most > 32u {
        words[2] = load_vector_BUFFER(at + 8u, i32(bytes) - 32);
        words[3] = load_vector_BUFFER(at + 12u, i32(bytes) - 48);
    }
    return words;
}

// Writing

fn store_vector_BUFFER(at: u32, bytes: i32, words: vec4u) {
    if bytes >= 4 {
        BUFFER[at] = words.x;
    }
    if bytes >= 8 {
        BUFFER[at + 1u] = words.y;
    }
    if bytes >= 12 {
        BUFFER[at + 2u] = words.z;
    }
    if bytes >= 16 {
        BUFFER[at + 3u] = words.w;
    }
    // A 16-bit tensor of odd length ends in half a word. No other view starts in the other half.
    // Each `&&` would be a branch, and with so many SwiftShader may never finish compiling.
    if (RUN_LEN > 4u) & (bytes > 0) & (bytes < 16) & ((bytes & 2) != 0) {
        let last = u32(bytes) / 4u;
        BUFFER[at + last] = (BUFFER[at + last] & 0xffff0000u) | (words[last] & 0xffffu);
    }
}

fn store_BUFFER(at: u32, most: u32, bytes: u32, words: Words) {
    store_vector_BUFFER(at, i32(bytes), words[0]);
    if most > 16u {
        store_vector_BUFFER(at + 4u, i32(bytes) - 16, words[1]);
    }
    if most > 32u {
        store_vector_BUFFER(at + 8u, i32(bytes) - 32, words[2]);
        store_vector_BUFFER(at + 12u, i32(bytes) - 48, words[3]);
    }
}
