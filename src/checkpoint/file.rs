//! Reads a safetensors file piece by piece, without holding it in memory.

use crate::{Dtype, Error, Result};
use safetensors::tensor::{Metadata, TensorInfo};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

/// As in the safetensors library.
pub(super) const MOST_HEADER_BYTES: u64 = 100_000_000;

pub(crate) struct TensorFile<R> {
    reader: R,
    /// What the file is, for messages.
    kind: &'static str,
    header: Metadata,
    data_start: u64,
}

impl<R: Read + Seek> TensorFile<R> {
    /// Reads the header, and checks that the file is exactly as long as it says.
    pub fn open(mut reader: R, kind: &'static str) -> Result<Self> {
        let damaged = |problem: String| Error::File(format!("the {kind} {problem}"));
        let size = reader.seek(SeekFrom::End(0))?;
        if size < 8 {
            return Err(damaged(format!("is truncated: it has only {size} bytes")));
        }
        let mut prefix = [0; 8];
        reader.rewind()?;
        reader.read_exact(&mut prefix)?;
        let header_len = u64::from_le_bytes(prefix);
        if header_len > MOST_HEADER_BYTES {
            return Err(damaged("is not a safetensors file".into()));
        } else if header_len > size - 8 {
            return Err(damaged(format!(
                "is truncated: its header needs {} bytes, and it has {size}",
                header_len + 8
            )));
        }
        let mut header = vec![0; header_len as usize];
        reader.read_exact(&mut header)?;
        let header: Metadata = serde_json::from_slice(&header)
            .map_err(|error| damaged(format!("has a damaged header: {error}")))?;
        let expected = (header.data_len() as u64).saturating_add(8 + header_len);
        if size != expected {
            let problem =
                if size < expected { "is truncated" } else { "goes on past its last tensor" };
            return Err(damaged(format!(
                "{problem}: it should have {expected} bytes, and has {size}"
            )));
        }
        Ok(Self { reader, kind, header, data_start: 8 + header_len })
    }

    /// An error that reads "the checkpoint `problem`".
    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::File(format!("the {} {problem}", self.kind))
    }

    /// The text under a metadata key.
    pub fn text(&self, key: &str) -> Result<&str> {
        let text = self.header.metadata().as_ref().and_then(|metadata| metadata.get(key));
        text.map(String::as_str).ok_or_else(|| {
            self.error(format_args!(
                "lacks the metadata key {key:?}, so it is some other safetensors file"
            ))
        })
    }

    /// Every tensor's name, sorted.
    pub fn keys(&self) -> Vec<String> {
        let mut keys = self.header.offset_keys();
        keys.sort_unstable();
        keys
    }

    pub fn has(&self, key: &str) -> bool {
        self.header.info(key).is_some()
    }

    pub fn info(&self, key: &str) -> Result<&TensorInfo> {
        self.header.info(key).ok_or_else(|| self.error(format_args!("lacks the tensor {key:?}")))
    }

    /// The type of a tensor that must have this shape.
    pub fn expect(&self, key: &str, shape: &[usize]) -> Result<safetensors::Dtype> {
        let info = self.info(key)?;
        if info.shape != shape {
            return Err(self.error(format_args!(
                "has {key:?} in the shape {:?}, where {shape:?} is needed",
                info.shape
            )));
        }
        Ok(info.dtype)
    }

    pub fn wrong_type(&self, key: &str, found: safetensors::Dtype, wanted: &str) -> Error {
        self.error(format_args!("has {key:?} as {found}, where {wanted} is needed"))
    }

    /// The bytes of some of a tensor's elements.
    pub fn read(&mut self, key: &str, elements: Range<u64>) -> Result<Vec<u8>> {
        let info = self.info(key)?;
        let size = info.dtype.bitsize() as u64 / 8;
        let mut bytes = vec![0; ((elements.end - elements.start) * size) as usize];
        self.reader.seek(SeekFrom::Start(
            self.data_start + info.data_offsets.0 as u64 + elements.start * size,
        ))?;
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

/// The safetensors type of each float type.
pub(super) const FLOATS: [(Dtype, safetensors::Dtype); 3] = [
    (Dtype::F32, safetensors::Dtype::F32),
    (Dtype::Bf16, safetensors::Dtype::BF16),
    (Dtype::F16, safetensors::Dtype::F16),
];
