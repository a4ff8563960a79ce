//! A rule of your own, Signum: `cargo run --example own_rule`.
//! It gets clipping, skipping, averaging, formats and checkpoints with no more code.

use wgpu_optim::rules::{Definition, Rule};
use wgpu_optim::{Arena, Gpu, Optimizer, Quantity, Recipe};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Signum {
    pub lr: f64,
    pub beta: f64,
}

const WGSL: &str = "
fn update(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f {
    s.momentum = blend(s.momentum, g, o.beta);
    return p - lr * sign(s.momentum);
}";

impl Rule for Signum {
    fn define(&self) -> Definition {
        let definition = Definition::new("signum", WGSL, self.lr);
        definition.decay("beta", self.beta).state("momentum", Quantity::Signed)
    }
}

pub fn main() -> wgpu_optim::Result<()> {
    let gpu = Gpu::open_blocking()?;
    let arena = Arena::new(&gpu, [("weight", [3])])?;
    let recipe = Recipe::new(Signum { lr: 0.25, beta: 0.9 }).clip_norm(1.0);
    let mut optimizer = Optimizer::new(&gpu, &recipe, arena.tensors())?;
    gpu.write(arena.grad("weight")?, &[3.0, -0.1, 0.0])?;
    let mut encoder = gpu.encoder();
    optimizer.step(&mut encoder)?;
    gpu.submit(encoder)?;
    println!("{:?}", gpu.read(arena.values("weight")?)?.wait()?);
    Ok(())
}
