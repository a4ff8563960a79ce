// Four neighbouring parameters or gradients in f32.

alias Stored = vec4f;

fn unpack(stored: Stored) -> vec4f {
    return stored;
}

fn pack(values: vec4f) -> Stored {
    return values;
}
