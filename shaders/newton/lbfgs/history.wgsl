// L-BFGS with the two loops run on inner products rather than on vectors (Chen, Wang and Zhou,
// "Large-scale L-BFGS using MapReduce", 2014). Pairs lie in a ring, and are named by their place.

const MAX_PAIRS = 32u;

// Rows of `scalars`. For each pair: s·g, y·g, s·(newest y), y·(newest y).
const PRODUCTS = METHOD_ROWS;
// For each pair, the weights of s and y in the direction. After them, the gradient's.
const WEIGHTS = PRODUCTS + MAX_PAIRS;
const GRADIENT_WEIGHT = WEIGHTS + MAX_PAIRS;
// For each two pairs: (older s)·(newer y), and y·y.
const GRAM = GRADIENT_WEIGHT + 1u;

fn s_slot(pair: u32) -> u32 {
    return METHOD_SLOTS + 2u * pair;
}

fn y_slot(pair: u32) -> u32 {
    return s_slot(pair) + 1u;
}
