//! CPU twins of the codecs in `shaders/formats`. They convert tensors on their way to and from the
//! GPU, and checkpoints from one format to another.
//!
//! A `noise` argument is a uniformly random word. Given such noise, each encoder is unbiased.

use super::Dtype;
use half::{bf16, f16};

/// Elements that share a scale in 8-bit state.
pub const BLOCK: usize = 16;

/// The noise that makes an encoder pick the closer neighbour.
pub const NO_NOISE: u32 = 1 << 31;

fn fraction(noise: u32) -> f64 {
    f64::from(noise) / 2f64.powi(32)
}

impl Dtype {
    /// The value of one element's bits.
    pub fn decode(self, bits: u32) -> f32 {
        match self {
            Self::F32 => f32::from_bits(bits),
            Self::Bf16 => bf16::from_bits(bits as u16).to_f32(),
            Self::F16 => f16::from_bits(bits as u16).to_f32(),
        }
    }

    /// The bits of the nearest element, ties to even. A finite value never becomes infinite.
    pub fn encode(self, value: f32) -> u32 {
        let within = |max: f32| if value.is_finite() { value.clamp(-max, max) } else { value };
        match self {
            Self::F32 => value.to_bits(),
            Self::Bf16 => bf16::from_f32(within(bf16::MAX.into())).to_bits().into(),
            Self::F16 => f16::from_f32(within(f16::MAX.into())).to_bits().into(),
        }
    }

    /// The bits of one of the two elements around `value`, the closer being the more likely.
    pub fn encode_stochastic(self, value: f32, noise: u32) -> u32 {
        let nearest = self.encode(value);
        if self == Self::F32 || !value.is_finite() {
            return nearest;
        }
        let inner = nearest - u32::from(self.decode(nearest).abs() > value.abs());
        let [low, high] = [inner, inner + 1].map(|bits| f64::from(self.decode(bits).abs()));
        let share = (f64::from(value.abs()) - low) / (high - low);
        inner + u32::from(share + fraction(noise) >= 1.0)
    }

    /// Little-endian elements as f32.
    pub fn decode_all(self, bytes: &[u8]) -> Vec<f32> {
        match self {
            Self::F32 => bytemuck::pod_collect_to_vec(bytes),
            _ => bytes
                .chunks_exact(2)
                .map(|pair| self.decode(u16::from_le_bytes([pair[0], pair[1]]).into()))
                .collect(),
        }
    }

    /// Values as little-endian elements, rounded to nearest.
    pub fn encode_all(self, values: &[f32]) -> Vec<u8> {
        match self {
            Self::F32 => bytemuck::cast_slice(values).to_vec(),
            _ => {
                values.iter().flat_map(|&value| (self.encode(value) as u16).to_le_bytes()).collect()
            }
        }
    }

    /// What one count of the remainder beside the 16-bit `value` is worth: 1/254 of its last place,
    /// so that 127 counts reach exactly halfway to its neighbour.
    fn remainder_unit(self, value: f32) -> f32 {
        let (smallest, last_place) = if self == Self::F16 {
            (2f32.powi(-14), 2f32.powi(-10))
        } else {
            (2f32.powi(-100), 2f32.powi(-7))
        };
        f32::from_bits(value.to_bits() & 0x7f80_0000).max(smallest) * (last_place / 254.0)
    }

    /// A 16-bit `value` with its remainder added.
    pub fn add_remainder(self, value: f32, remainder: i8) -> f32 {
        value + f32::from(remainder) * self.remainder_unit(value)
    }

    /// The remainder that takes the 16-bit `value` to `exact`.
    pub fn remainder(self, value: f32, exact: f32, noise: u32) -> i8 {
        let counts = f64::from((exact - value) / self.remainder_unit(value));
        (counts + fraction(noise)).floor().clamp(-127.0, 127.0) as i8
    }
}

/// The two 8-bit codings. A code's low four bits `m` and the bits `e` above them stand for
/// `(2^(e + 1)·(1 + m / 16) − 2)·scale`: even steps near zero, and steps of about 4% further up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Code8 {
    /// `e` has three bits, and the top bit is the sign.
    Signed,
    /// `e` has four bits. Nothing is coded as 0, since a rule divides by this value.
    NonNegative,
}

impl Code8 {
    fn level(code: u8) -> f64 {
        2f64.powi(i32::from(code >> 4) + 1) * (1.0 + f64::from(code & 15) / 16.0) - 2.0
    }

    /// The bf16 bits of a block's scale: the least power of two at which its codes hold every value.
    pub fn scale(self, block: &[f32]) -> u16 {
        let reach = if self == Self::Signed { 493.0 } else { 126_900.0 };
        let least =
            block.iter().fold(0f32, |largest, value| largest.max(value.abs())) * (1.0 / reach);
        let exponent = f64::from(least).log2().ceil().clamp(-126.0, 118.0);
        bf16::from_f64(exponent.exp2()).to_bits()
    }

    /// The value of `code` in a block with this `scale`.
    pub fn decode(self, code: u8, scale: u16) -> f32 {
        let level = if self == Self::Signed && code > 127 {
            -Self::level(code - 128)
        } else {
            Self::level(code)
        };
        (level * bf16::from_bits(scale).to_f64()) as f32
    }

    /// One of the two codes around `value`, the closer being the more likely.
    pub fn encode(self, value: f32, scale: u16, noise: u32) -> u8 {
        let shifted = 1.0 + f64::from(value.abs()) / bf16::from_bits(scale).to_f64() / 2.0;
        let exponent = shifted.log2().floor();
        let code = (16.0 * (exponent + shifted / exponent.exp2() - 1.0) + fraction(noise)) as u8;
        match self {
            Self::Signed => code.min(127) + 128 * u8::from(value.is_sign_negative()),
            Self::NonNegative => code.max(1),
        }
    }
}
