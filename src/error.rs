//! The crate's one error type.

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. Each message names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is explained by the variant's message")]
pub enum Error {
    /// An option has a value that it cannot take.
    #[error("option `{option}` of {owner} {problem}")]
    InvalidOption { owner: String, option: String, problem: String },

    /// Two tensors, or two groups, have one name.
    #[error("two {kind}s are named {name:?}; give each a name of its own")]
    DuplicateName { kind: &'static str, name: String },

    /// No tensor, group, rule or state has this name.
    #[error("there is no {kind} named {name:?}{hint}")]
    UnknownName { kind: &'static str, name: String, hint: String },

    /// Two views share bytes.
    #[error(
        "{first} and {second} overlap in their buffer; give each its own bytes, and list tied weights once"
    )]
    Overlap { first: String, second: String },

    /// A view ends after its buffer does.
    #[error(
        "{view}: the view ends at byte {end} of a buffer of {size}; fix its offset or length, or enlarge the buffer to a multiple of 4 that holds it"
    )]
    OutOfBounds { view: String, end: u64, size: u64 },

    /// A view starts between two words.
    #[error("{view}: the view starts at byte {offset}; use a multiple of 4")]
    Misaligned { view: String, offset: u64 },

    /// A buffer was created without a usage that is needed.
    #[error("{view}: the buffer lacks the {usage} usage; add it where the buffer is created")]
    MissingUsage { view: String, usage: String },

    /// Two things that must be equally long are not.
    #[error("{what}: found {found} elements where {expected} are needed; make the lengths agree")]
    LengthMismatch { what: String, expected: u64, found: u64 },

    /// A tensor does not suit its rule, formats or stages.
    #[error("tensor {tensor:?} {reason}")]
    Unsupported { tensor: String, reason: String },

    /// A rule's state would not train well in the chosen format.
    #[error("{rule} cannot keep `{state}` in {format}: {reason}")]
    UnsuitableFormat {
        rule: &'static str,
        state: &'static str,
        format: &'static str,
        reason: &'static str,
    },

    /// Something is past a limit of the library or the device.
    #[error("{what} is {asked}, past the limit of {limit}; {remedy}")]
    Limit { what: String, asked: u64, limit: u64, remedy: &'static str },

    /// The device refused memory.
    #[error(
        "the device refused {bytes} bytes for {what}; free memory, or use fewer parameters or smaller formats"
    )]
    Allocation { what: String, bytes: u64 },

    /// A shader does not compile. The message quotes the line.
    #[error("the WGSL of {name} has a mistake:\n{message}")]
    Shader { name: String, message: String },

    /// Too many steps in a row had a NaN or infinite gradient.
    #[error(
        "{count} steps in a row were skipped: the gradient of {tensor:?} is NaN or infinite; fix the backward pass or lower the rate"
    )]
    TooManySkips { count: u32, tensor: String },

    /// The call needs the training weights, and others are in place.
    #[error(
        "the parameters hold other weights than the training ones; record and submit `use_weights(Weights::Training)` first"
    )]
    NotTraining,

    /// A checkpoint or trace is damaged, or does not fit this optimizer.
    #[error("{0}")]
    File(String),

    /// Reading or writing a file failed.
    #[error("{0}")]
    Io(#[from] std::io::Error),

    /// A benchmark's result is too far from the reference to be worth timing.
    #[error(
        "the result misses the reference by {error:.1e}, past {tolerance:.0e}; run `wgpu-optim validate` and report the adapter"
    )]
    WrongResult { error: f64, tolerance: f64 },

    /// No adapter, or no device on it, could be had.
    #[error(
        "no GPU could be opened: {0}; install a Vulkan driver (on Debian, mesa-vulkan-drivers gives a software one)"
    )]
    NoAdapter(String),

    /// The device stopped working.
    #[error("the device was lost; open a new one and load the last checkpoint")]
    DeviceLost,

    /// wgpu rejected a call, as it does for a destroyed buffer.
    #[error("wgpu rejected a call: {0}")]
    Wgpu(String),
}

impl Error {
    pub(crate) fn option(
        owner: impl Into<String>,
        option: impl Into<String>,
        problem: impl Into<String>,
    ) -> Self {
        Self::InvalidOption { owner: owner.into(), option: option.into(), problem: problem.into() }
    }

    pub(crate) fn unsupported(tensor: &str, reason: impl Into<String>) -> Self {
        Self::Unsupported { tensor: tensor.into(), reason: reason.into() }
    }

    /// Lists the first few of the names that do exist.
    pub(crate) fn unknown<'a>(
        kind: &'static str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const SHOWN: usize = 24;
        let mut known: Vec<_> = known.into_iter().take(SHOWN + 1).collect();
        if let Some(last) = known.get_mut(SHOWN) {
            *last = "...";
        }
        let hint = if known.is_empty() {
            String::new()
        } else {
            format!("; choose from: {}", known.join(", "))
        };
        Self::UnknownName { kind, name: name.into(), hint }
    }

    /// Refuses `asked` when it is over `limit`.
    pub(crate) fn check_limit(
        what: impl FnOnce() -> String,
        asked: u64,
        limit: u64,
        remedy: &'static str,
    ) -> Result<()> {
        if asked > limit {
            return Err(Self::Limit { what: what(), asked, limit, remedy });
        }
        Ok(())
    }
}
