# Sourced from this folder. It puts a Rust that builds for wasm32 first on the PATH.

wasm_target=wasm32-unknown-unknown
conda_rust=$PWD/target/conda-rust

builds_for_wasm() {
    [ -d "$(rustc --print target-libdir --target "$wasm_target" 2>/dev/null)" ]
}

if [ -d "$conda_rust/bin" ] && ! builds_for_wasm; then
    PATH=$conda_rust/bin:$PATH
fi
if ! builds_for_wasm && ! { rustup target add "$wasm_target" && builds_for_wasm; }; then
    if ! command -v micromamba >/dev/null; then
        echo "Rust's $wasm_target target is missing. Install it, or rustup, or micromamba." >&2
        exit 1
    fi
    echo "rustup cannot add $wasm_target, so Rust comes from conda-forge." >&2
    micromamba create --quiet --yes --prefix "$conda_rust" --channel conda-forge \
        rust=1.96.0 "rust-std-$wasm_target=1.96.0" >&2
    PATH=$conda_rust/bin:$PATH
fi
