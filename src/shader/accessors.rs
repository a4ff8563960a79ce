//! The functions through which a tile kernel reaches its buffers.
//!
//! Every array has a `read_` and a `write_` function on raw words. For an array that the kernel
//! does not have, they give zeros and do nothing, so kernels need no conditions of their own.

use super::{Binding, Class, Coding, Plane, RuleSource, Source, wgsl};
use crate::codec::{BLOCK, Code8};
use crate::device::Access;
use crate::plan::{ByRole, Role};
use crate::{Dtype, Rounding};

pub(super) fn role_name(role: Role) -> String {
    format!("{role:?}").to_lowercase()
}

/// Templates end with the functions that write, which a read-only binding must not have.
fn for_access(template: &str, access: Access) -> &str {
    if access == Access::Write {
        template
    } else {
        template.split("// Writing").next().unwrap_or(template)
    }
}

/// The functions of a binding called `name`, which pass each call on to the tile's bank.
fn choose_bank(name: &str, banks: u32, access: Access) -> String {
    let switch = |call: &str| {
        let case = |bank| {
            format!(
                "case {bank}u{} {{ {} }}\n",
                if bank == 0 { ", default" } else { "" },
                call.replace('#', &format!("{name}{bank}"))
            )
        };
        format!("switch tile.bank {{\n{}}}", (0..banks).map(case).collect::<String>())
    };
    let (load, store) =
        (switch("return load_#(at, most, bytes);"), switch("store_#(at, most, bytes, words);"));
    let functions = format!(
        "fn load_{name}(at: u32, most: u32, bytes: u32) -> Words {{ {load} }}\n\
         // Writing\n\
         fn store_{name}(at: u32, most: u32, bytes: u32, words: Words) {{ {store} }}"
    );
    for_access(&functions, access).into()
}

/// The roles that one kernel has bound.
pub(super) struct Bound<'a> {
    pub class: &'a Class,
    /// For each role that the kernel uses, the role whose binding holds it.
    pub homes: ByRole<Role>,
    pub narrow: bool,
    pub banks: u32,
    pub access: &'a dyn Fn(Role) -> Access,
}

impl Bound<'_> {
    pub fn declare(&self, source: &mut Source) {
        let form = &self.class.form;
        for home in
            Role::ALL.into_iter().filter(|&role| self.homes.iter().any(|(_, home)| home == role))
        {
            let (name, access) = (role_name(home), (self.access)(home));
            // State is padded to whole runs, so only rows that split a run need words.
            let narrow = if home == Role::State {
                form.picks_rows && !form.rows_hold_whole_runs
            } else {
                self.narrow
            };
            if home == Role::Scales {
                source.bind(Binding::Role(home), access, "scales: array<u32>");
            } else if home == Role::Side {
                source.bind(Binding::Role(home), access, "side: array<vec4u>");
                source.add(for_access(wgsl!("access/wide"), access).replace("BUFFER", "side"));
                source.add("fn side_word(at: u32) -> u32 { return side[at / 4u][at % 4u]; }");
            } else {
                let (element, template) = if narrow {
                    ("u32", wgsl!("access/narrow"))
                } else {
                    ("vec4u", wgsl!("access/wide"))
                };
                let name = format!("{name}_words");
                let mut bind = |binding, name: &str| {
                    source.bind(binding, access, &format!("{name}: array<{element}>"));
                    source.add(for_access(template, access).replace("BUFFER", name));
                };
                if self.banks > 1 && Role::CALLERS.contains(&home) {
                    (0..self.banks)
                        .for_each(|bank| bind(Binding::Bank(home, bank), &format!("{name}{bank}")));
                    source.add(choose_bank(&name, self.banks, access));
                } else {
                    bind(Binding::Role(home), &name);
                }
            }
        }
    }

    /// `read_NAME` and `write_NAME` for elements of `size` bytes. `start` is a WGSL expression: the
    /// word, counted from the role's place, of the tile's first element.
    fn array(
        &self,
        source: &mut Source,
        name: &str,
        roles: [Option<Role>; 2],
        size: u64,
        start: &str,
    ) {
        let call = |verb: &str, role: Option<Role>| {
            let (role, home) = role.and_then(|role| Some((role, self.homes[role]?)))?;
            let at = format!("tile.{} + {start} + run.at / {}u", role_name(role), 4 / size);
            let allowed = verb == "load" || (self.access)(home) == Access::Write;
            allowed.then(|| {
                format!(
                    "{verb}_{}_words({at}, RUN_LEN * {size}u, run.count * {size}u",
                    role_name(home)
                )
            })
        };
        let load = call("load", roles[0]).map_or("Words()".into(), |call| format!("{call})"));
        let store =
            call("store", roles[1]).map_or(String::new(), |call| format!("{call}, words);"));
        source.add(format!("fn read_{name}(run: Run) -> Words {{ return {load}; }}\nfn write_{name}(run: Run, words: Words) {{ {store} }}"));
    }

    fn plane(&self, source: &mut Source, name: &str, plane: Option<&Plane>) {
        let (size, before) =
            plane.map_or((4, 0), |plane| (plane.coding.size(), plane.bytes_before));
        let start = format!("tile.plane_len / 4u * {before}u + tile.plane_offset / {}u", 4 / size);
        self.array(source, name, [plane.map(|_| Role::State); 2], size, &start);
    }

    pub fn has_destination(&self) -> bool {
        self.homes[Role::Output].is_some() && self.class.form.copy.is_none()
    }

    pub fn gradient(&self, source: &mut Source) {
        self.array(source, "grad", [Some(Role::Grad); 2], self.class.form.grad.size(), "0u");
    }

    /// Everything but the gradient.
    pub fn weights_and_state(&self, source: &mut Source) {
        let form = &self.class.form;
        let written = if self.has_destination() { Role::Output } else { Role::Param };
        self.array(source, "param", [Some(Role::Param), Some(written)], form.param.size(), "0u");
        self.array(source, "copy", [None, form.copy.map(|_| Role::Output)], 2, "0u");
        self.array(source, "average", [Some(Role::Average); 2], 4, "0u");
        self.array(source, "input", [Some(Role::Input), None], 4, "0u");
        for name in [Plane::MASTER, Plane::REMAINDER, Plane::STASH] {
            self.plane(source, name, self.class.plane(name));
        }
        source.constant("ROUNDS_TO_NEAREST", form.rounding() == Some(Rounding::Nearest));
        match form.rounding() {
            Some(Rounding::Master) => source.add(wgsl!("formats/weights_master")),
            Some(Rounding::Remainder) => source
                .constant("PARAM_LAST_PLACE", format_args!("LAST_PLACE_{}", form.param.name()))
                .constant("PARAM_LEAST_POWER", format_args!("LEAST_POWER_{}", form.param.name()))
                .add(wgsl!("formats/weights_remainder")),
            _ => source.add(wgsl!("formats/weights_plain")),
        };
        self.side(source);
        self.state(source);
    }

    fn side(&self, source: &mut Source) {
        let (bound, access) = (self.homes[Role::Side].is_some(), (self.access)(Role::Side));
        if bound {
            source
                .constant("STACKED", self.class.form.stacked)
                .constant("ROWS_HOLD_WHOLE_RUNS", self.class.form.rows_hold_whole_runs)
                .add(for_access(wgsl!("access/side"), access));
        } else {
            source.add("fn column_rates(run: Run) -> Quads { return Quads(); }");
        }
        if !(bound && access == Access::Write) {
            source.add("fn keep_for_orthogonalizing(run: Run, values: Quads) {}");
        }
        source.add(format!(
            "fn enter_state() {{ {} }}",
            if bound && self.class.form.factored { "find_factors();" } else { "" }
        ));
    }

    /// `load_state` and `store_state`, which decode and encode a run of every state.
    fn state(&self, source: &mut Source) {
        let (class, has) = (self.class, |role| self.homes[role].is_some());
        let program = &class.rule.program;
        let fields = RuleSource::state_fields(program);
        let scale_words = if has(Role::Scales) { class.scale_bytes_per_block() / 4 } else { 0 };
        let scale_word =
            |word| format!("scales[tile.scales + run.at / {BLOCK}u * {scale_words}u + {word}u]");
        let (mut loads, mut stores) = (String::new(), String::new());
        let mut packed_scales = vec![String::from("0u"); scale_words as usize];
        for (index, &field) in fields.iter().enumerate() {
            let plane = class.plane(field).filter(|_| has(Role::State));
            let (name, stream) = (format!("state{index}"), index + 1);
            self.plane(source, &name, plane);
            let values = format!(
                "only_valid(Quads(s[0].{field}, s[1].{field}, s[2].{field}, s[3].{field}), run)"
            );
            let load = match plane.map(|plane| plane.coding) {
                Some(Coding::Float(dtype)) => {
                    stores += &format!(
                        "write_{name}(run, dither_{}({values}, noise, {stream}u));\n",
                        dtype.name()
                    );
                    format!("unpack_{}(read_{name}(run))", dtype.name())
                }
                Some(Coding::Block8(code, place)) if scale_words > 0 => {
                    let (coding, shift) = (coding_name(code), 16 * (place % 2));
                    stores += &format!(
                        "let {name} = {values};\nlet {name}_scale = scale_{coding}8({name});\n"
                    );
                    stores += &format!(
                        "write_{name}(run, dither_{coding}8({name}, {name}_scale, noise, {stream}u));\n"
                    );
                    packed_scales[place as usize / 2] += &format!(" | ({name}_scale << {shift}u)");
                    format!(
                        "unpack_{coding}8(read_{name}(run), ({} >> {shift}u) & 0xffffu)",
                        scale_word(place / 2)
                    )
                }
                _ if program.input == Some(field) => "unpack_f32(read_input(run))".into(),
                _ if has(Role::Side) && class.form.factored && program.factored == Some(field) => {
                    "factored_values(run)".into()
                }
                _ if has(Role::Side) && program.orthogonalizes && field == "orthogonal" => {
                    "orthogonal_values(run)".into()
                }
                _ => "Quads()".into(),
            };
            loads += &format!("let {name} = {load};\n");
        }
        if (self.access)(Role::Scales) == Access::Write {
            stores.extend(
                (0..)
                    .zip(packed_scales)
                    .map(|(word, packed)| format!("{} = {packed};\n", scale_word(word))),
            );
        }
        let quad = |quad| {
            format!(
                "State({})",
                (0..fields.len())
                    .map(|index| format!("state{index}[{quad}]"))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        };
        source.add(format!(
            "fn load_state(run: Run) -> array<State, 4> {{\n{loads}return array({});\n}}",
            [0, 1, 2, 3].map(quad).join(", ")
        ));
        source.add(format!(
            "fn store_state(run: Run, s: array<State, 4>, noise: vec4u) {{\n{stores}}}"
        ));
    }
}

fn coding_name(code: Code8) -> &'static str {
    match code {
        Code8::Signed => "signed",
        Code8::NonNegative => "non_negative",
    }
}

/// The codecs that `class` uses, with names for those of its parameters, gradients and copy.
pub(super) fn add_formats(source: &mut Source, class: &Class) {
    let form = &class.form;
    let copy = form.copy.unwrap_or(Dtype::F32);
    let codings = || {
        class
            .planes
            .iter()
            .map(|plane| plane.coding)
            .chain([form.param, form.grad, copy].map(Coding::Float))
    };
    source.add(wgsl!("lib/noise")).add(wgsl!("formats/f32"));
    for (dtype, codec) in [(Dtype::Bf16, wgsl!("formats/bf16")), (Dtype::F16, wgsl!("formats/f16"))]
    {
        if codings().any(|coding| coding == Coding::Float(dtype)) {
            source.add(codec).add(wgsl!("formats/halves").replace("HALF", dtype.name()));
        }
    }
    if codings().any(|coding| coding.size() == 1) {
        source.add(wgsl!("formats/bytes")).add(wgsl!("formats/block8"));
        for code in [Code8::Signed, Code8::NonNegative] {
            source.add(wgsl!("formats/block8_run").replace("CODING", coding_name(code)));
        }
    }
    let (param, grad, copy) = (form.param.name(), form.grad.name(), copy.name());
    source.add(format!(
        "const GRAD_EXPONENTS = EXPONENTS_{grad};\n\
         fn unpack_grad(words: Words) -> Quads {{ return unpack_{grad}(words); }}\n\
         fn unpack_param(words: Words) -> Quads {{ return unpack_{param}(words); }}\n\
         fn nearest_param(values: Quads) -> Words {{ return nearest_{param}(values); }}\n\
         fn dither_param(values: Quads, noise: vec4u, stream: u32) -> Words {{ return dither_{param}(values, noise, stream); }}\n\
         fn nearest_copy(values: Quads) -> Words {{ return nearest_{copy}(values); }}"
    ));
}
