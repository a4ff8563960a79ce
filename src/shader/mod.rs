//! Composes kernels from the files in `shaders/`. Rust adds constants, bindings and accessors, and
//! never arithmetic.

pub(crate) mod abi;
mod accessors;
mod class;
mod kernels;
mod rule;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use class::{Class, Coding, Form, Plane, StageSwitches};
pub(crate) use kernels::{
    MatrixPass, PREPARE_WORKGROUP, SMALL_WORKGROUP, TilePass, move_rows, pick_rows,
};
pub(crate) use rule::RuleSource;
pub(crate) use table::{LARGEST_ENTRY, Variant, Word};

use crate::device::Access;
use crate::plan::Role;
use crate::{Error, Result, naga};
use std::fmt::Display;

/// The text of a file in `shaders/`.
macro_rules! wgsl {
    ($path:literal) => {
        include_str!(concat!("../../shaders/", $path, ".wgsl"))
    };
}
use wgsl;

/// What a kernel wants bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binding {
    Control,
    FirstBad,
    Partials,
    Probed,
    Groups,
    Members,
    Counters,
    Records,
    /// The dispatch's own table or uniform.
    Arguments,
    RawClipValue,
    Role(Role),
    /// One of the bindings of a role that has several.
    Bank(Role, u32),
    Left,
    Right,
    Product,
}

/// A kernel's text and its bindings, in order.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub label: &'static str,
    pub text: String,
    pub bindings: Vec<(Binding, Access)>,
}

impl Source {
    /// `first` is a rule's text or empty. Going first keeps its line numbers in errors.
    fn new(label: &'static str, first: &str) -> Self {
        let mut source = Self { label, text: first.into(), bindings: Vec::new() };
        source.add(wgsl!("abi")).add(wgsl!("lib/grid"));
        source
    }

    fn add(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.text.extend(["\n", text.as_ref(), "\n"]);
        self
    }

    fn constant(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.add(format!("const {name} = {value};"))
    }

    fn count(&mut self, name: &str, value: u64) -> &mut Self {
        self.constant(name, format_args!("{value}u"))
    }

    fn bind(&mut self, binding: Binding, access: Access, declaration: &str) -> &mut Self {
        let space = match access {
            Access::Uniform => "uniform",
            Access::Read => "storage, read",
            Access::Write => "storage, read_write",
        };
        self.add(format!(
            "@group(0) @binding({}) var<{space}> {declaration};",
            self.bindings.len()
        ));
        self.bindings.push((binding, access));
        self
    }

    /// Parses and validates the text. A browser's own compiler would report mistakes too late.
    pub fn check(&self) -> Result<naga::Module> {
        let (text, path) = (&self.text, format!("{}.wgsl", self.label));
        let mistake = |message| Error::Shader { name: self.label.into(), message };
        let module = naga::front::wgsl::parse_str(text)
            .map_err(|error| mistake(error.emit_to_string_with_path(text, &path)))?;
        let mut validator = naga::valid::Validator::new(
            naga::valid::ValidationFlags::all(),
            naga::valid::Capabilities::empty(),
        );
        validator
            .validate(&module)
            .map_err(|error| mistake(error.emit_to_string_with_path(text, &path)))?;
        Ok(module)
    }
}
