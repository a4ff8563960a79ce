//! A classifier: an optional embedding, dense layers with ReLU between them, and cross-entropy.

use super::layers::{Activations, Dispatch, Layers};
use wgpu_optim::{Arena, Dtype, Result, View};

/// The name of the embedding table.
pub const EMBEDDING: &str = "embedding";
/// How the names of the hidden layers' tensors start.
pub const HIDDEN: &str = "hidden";

/// What one example gives the model.
#[derive(Clone, Copy)]
pub enum Input {
    /// This many f32 values.
    Features(usize),
    /// `context` tokens. Each is looked up in a table with a row of `width` for every class.
    Tokens { context: usize, width: usize },
}

/// A model's sizes. Features and widths are multiples of 4.
#[derive(Clone)]
pub struct Architecture {
    pub input: Input,
    pub hidden: Vec<usize>,
    pub classes: usize,
}

impl Architecture {
    /// The words in one example.
    pub fn input_len(&self) -> usize {
        let (Input::Features(len) | Input::Tokens { context: len, .. }) = self.input;
        len
    }

    /// The width of every dense layer's input, and then of the logits.
    fn widths(&self) -> Vec<usize> {
        let first = match self.input {
            Input::Features(len) => len,
            Input::Tokens { context, width } => context * width,
        };
        [&[first], &self.hidden[..], &[self.classes.next_multiple_of(4)]].concat()
    }

    /// The names of a dense layer's weight and bias.
    fn names(&self, layer: usize) -> [String; 2] {
        let name =
            if layer < self.hidden.len() { format!("{HIDDEN}{layer}") } else { "output".into() };
        ["weight", "bias"].map(|part| format!("{name}.{part}"))
    }
}

/// The parameters and their gradients.
pub struct Model {
    pub layers: Layers,
    pub architecture: Architecture,
    pub arena: Arena,
}

/// The buffers and dispatches for batches of one size.
pub struct Pass {
    /// The examples, one after another.
    pub inputs: View,
    pub labels: View,
    /// For each example, its loss and whether it was classified rightly.
    pub scores: View,
    pub forward: Vec<Dispatch>,
    pub loss: Dispatch,
    /// The loss for labels that are drawn from the model.
    pub drawn_loss: Dispatch,
    pub backward: Vec<Dispatch>,
}

impl Model {
    /// Allocates the parameters, and fills them at random.
    pub fn new(layers: &Layers, architecture: Architecture, seed: u64) -> Result<Self> {
        // A name, a shape, and the bound of the starting values.
        let mut tensors = Vec::new();
        if let Input::Tokens { width, .. } = architecture.input {
            tensors.push((EMBEDDING.to_owned(), vec![architecture.classes, width], 1.0));
        }
        for (layer, sides) in architecture.widths().windows(2).enumerate() {
            let ([weight, bias], bound) = (architecture.names(layer), (sides[0] as f32).powf(-0.5));
            tensors.extend([(weight, sides.to_vec(), bound), (bias, vec![sides[1]], bound)]);
        }
        let shapes = tensors.iter().map(|(name, shape, _)| (name, shape));
        let arena = Arena::with_dtype(&layers.gpu, layers.dtype, shapes)?;
        let mut random = fastrand::Rng::with_seed(seed);
        for (name, _, bound) in &tensors {
            let view = arena.values(name)?;
            let values: Vec<_> =
                (0..view.len).map(|_| bound * (2.0 * random.f32() - 1.0)).collect();
            layers.gpu.write(view, &values)?;
        }
        Ok(Self { layers: layers.clone(), architecture, arena })
    }

    /// Plans the forward and backward pass for batches of `examples`.
    pub fn pass(&self, examples: usize) -> Result<Pass> {
        let Self { layers, architecture, arena } = self;
        let zeros = |len: usize| layers.gpu.zeros(len as u64, Dtype::F32);
        // The rows that fill the last block get no gradient from the loss, so they change nothing.
        let rows = examples.next_multiple_of(4);
        let mut activations = Vec::new();
        for width in architecture.widths() {
            let (values, grads) = (zeros(rows * width)?, zeros(rows * width)?);
            activations.push(Activations { values, grads });
        }
        let (mut forward, mut backward) = (Vec::new(), Vec::new());
        let inputs = match architecture.input {
            Input::Features(_) => activations[0].values.clone(),
            Input::Tokens { context, .. } => {
                let tokens = zeros(rows * context)?;
                let [look_up, sum] =
                    layers.embedding(arena.tensor(EMBEDDING)?, &tokens, &activations[0]);
                forward.push(look_up);
                backward.push(sum);
                tokens
            }
        };
        for (layer, ends) in activations.windows(2).enumerate() {
            let [weight, bias] = architecture.names(layer);
            let parameters = [arena.tensor(&weight)?, arena.tensor(&bias)?];
            let dense = layers.dense(parameters, &ends[0], &ends[1], layer > 0);
            forward.push(dense.forward);
            // Only an earlier layer needs the inputs' gradients.
            if !backward.is_empty() {
                backward.push(dense.backward_inputs);
            }
            backward.push(dense.backward_parameters);
        }
        backward.reverse();
        let (labels, scores) = (zeros(examples)?, zeros(2 * examples)?);
        let (logits, classes) = (&activations[activations.len() - 1], architecture.classes as u32);
        let [loss, drawn_loss] = [false, true]
            .map(|draws| layers.cross_entropy(logits, classes, &labels, &scores, draws));
        let inputs = inputs.slice(0..(examples * architecture.input_len()) as u64);
        Ok(Pass { inputs, labels, scores, forward, loss, drawn_loss, backward })
    }
}
