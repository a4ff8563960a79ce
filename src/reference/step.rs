//! What a rule's twin sees of one tensor.

use std::collections::BTreeMap;

/// A rule in plain f64. Implement it for your own rule to check its WGSL.
pub trait Twin {
    /// Applies one step to one tensor.
    fn step(&self, step: &mut Step);

    /// Sets state that does not start at zero.
    fn start(&self, _step: &mut Step) {}

    /// Turns training weights into evaluation weights.
    fn evaluate(&self, _step: &mut Step) {}
}

/// One tensor during one step.
#[derive(Debug)]
pub struct Step<'a> {
    /// The tensor's count of applied steps, this one included.
    pub count: f64,
    /// The tensor's shape.
    pub shape: &'a [usize],
    /// The schedule's factor on the rate.
    pub lr_factor: f64,
    pub(super) values: &'a mut [f64],
    /// Gives an element's unscaled and clipped gradient.
    pub(super) grad: Gradient<'a>,
    pub(super) state: &'a mut BTreeMap<&'static str, Vec<f64>>,
    pub(super) picked_rows: Option<&'a [bool]>,
    pub(super) column_rates: Option<&'a [f64]>,
}

/// A gradient and what the stages make of it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Gradient<'a> {
    pub raw: &'a [f32],
    pub scale: f64,
    pub clip_value: f64,
    pub factor: f64,
}

impl Gradient<'_> {
    pub fn at(&self, index: usize) -> f64 {
        let unscaled = self.raw.get(index).map_or(0.0, |&raw| f64::from(raw) / self.scale);
        unscaled.clamp(-self.clip_value, self.clip_value) * self.factor
    }
}

impl Step<'_> {
    /// Calls `update` with each parameter, its gradient, its rate and its named state, and collects
    /// what it returns. The rate is `lr` times the schedule's and the column's factors. Rows that
    /// are not picked are left out.
    pub fn each<T, const N: usize>(
        &mut self,
        lr: f64,
        names: [&'static str; N],
        mut update: impl FnMut(&mut f64, f64, f64, [&mut f64; N]) -> T,
    ) -> Vec<T> {
        let len = self.values.len();
        let row_len = self.shape.iter().skip(1).product::<usize>();
        let mut state = vectors(self.state, names.map(|name| (name, len)));
        let picked =
            (0..len).filter(|index| self.picked_rows.is_none_or(|rows| rows[index / row_len]));
        picked
            .map(|index| {
                let column_rate = self.column_rates.map_or(1.0, |rates| rates[index % row_len]);
                let mut value = self.values[index];
                let result = update(
                    &mut value,
                    self.grad.at(index),
                    lr * self.lr_factor * column_rate,
                    state.each_mut().map(|slot| &mut slot[index]),
                );
                if column_rate != 0.0 {
                    self.values[index] = value;
                }
                result
            })
            .collect()
    }

    /// As [`each`](Self::each), with the results of an earlier call in place of the gradient.
    pub fn each_with<T, const N: usize>(
        &mut self,
        results: Vec<T>,
        lr: f64,
        names: [&'static str; N],
        mut update: impl FnMut(T, &mut f64, f64, [&mut f64; N]),
    ) {
        let mut results = results.into_iter();
        self.each(lr, names, |p, _, lr, state| {
            update(results.next().expect("one result for each element"), p, lr, state)
        });
    }

    /// A number kept for the whole tensor. It starts at zero.
    pub fn scalar(&mut self, name: &'static str) -> &mut f64 {
        let [values] = self.vectors([(name, 1)]);
        &mut values[0]
    }

    /// State of any length, by name and length. It starts at zero.
    pub fn vectors<const N: usize>(
        &mut self,
        wanted: [(&'static str, usize); N],
    ) -> [&mut [f64]; N] {
        vectors(self.state, wanted)
    }
}

fn vectors<'a, const N: usize>(
    state: &'a mut BTreeMap<&'static str, Vec<f64>>,
    wanted: [(&'static str, usize); N],
) -> [&'a mut [f64]; N] {
    for (name, len) in wanted {
        state.entry(name).or_insert_with(|| vec![0.0; len]);
    }
    let mut slots: BTreeMap<_, _> =
        state.iter_mut().map(|(name, values)| (*name, values)).collect();
    wanted.map(|(name, _)| &mut slots.remove(name).expect("each state is named once")[..])
}
