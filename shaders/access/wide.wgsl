// 16-byte access to BUFFER. A run is `most` bytes from the word `at`.

fn load_BUFFER(at: u32, most: u32, bytes: u32) -> Words {
    var words = Words();
    words[0] = BUFFER[at / 4u];
    if most > 16u {
        words[1] = BUFFER[at / 4u + 1u];
    }
    if most > 32u {
        words[2] = BUFFER[at / 4u + 2u];
        words[3] = BUFFER[at / 4u + 3u];
    }
    return words;
}

// Writing

fn store_BUFFER(at: u32, most: u32, bytes: u32, words: Words) {
    BUFFER[at / 4u] = words[0];
    if most > 16u {
        BUFFER[at / 4u + 1u] = words[1];
    }
    if most > 32u {
        BUFFER[at / 4u + 2u] = words[2];
        BUFFER[at / 4u + 3u] = words[3];
    }
}
