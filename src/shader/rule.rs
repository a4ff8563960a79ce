//! A rule's WGSL, with the structs that its definition implies.

use super::{Source, wgsl};
use crate::rules::Program;
use crate::{Error, Result, naga};

/// A checked rule, ready to head any kernel.
#[derive(Debug)]
pub(crate) struct RuleSource {
    pub program: Program,
    text: String,
}

/// A function that the kernels call.
struct Hook {
    name: &'static str,
    signature: &'static str,
    /// Stands in where the rule neither needs nor has the function.
    body: &'static str,
    needed: fn(&Program) -> bool,
}

const CONVERSION: &str = "(p: vec4f, s: State, o: Options) -> vec4f";
const HOOKS: [Hook; 6] = [
    Hook {
        name: "update",
        signature: "(p: vec4f, g: vec4f, lr: vec4f, s: ptr<function, State>, o: Options) -> vec4f",
        body: "return p;",
        needed: |_| true,
    },
    Hook {
        name: "prepare",
        signature: "(o: ptr<function, Options>, t: TensorStep)",
        body: "",
        needed: |program| !(program.derived.is_empty() && program.scalars.is_empty()),
    },
    Hook {
        name: "start",
        signature: "(p: vec4f, lr: vec4f, s: ptr<function, State>, o: Options)",
        body: "",
        needed: |program| program.starts,
    },
    Hook {
        name: "probe",
        signature: "(p: vec4f, g: vec4f, s: ptr<function, State>, o: Options) -> mat2x4f",
        body: "return mat2x4f();",
        needed: |program| program.probes,
    },
    Hook {
        name: "evaluation_weights",
        signature: CONVERSION,
        body: "return p;",
        needed: |program| program.evaluates,
    },
    Hook {
        name: "training_weights",
        signature: CONVERSION,
        body: "return p;",
        needed: |program| program.evaluates,
    },
];

/// Checkpoints and kernels use these names for other things.
const RESERVED_STATE: [&str; 8] =
    ["param", "ema", "step", "master", "remainder", "stash", "row_var", "col_var"];

impl RuleSource {
    pub fn new(program: &Program) -> Result<Self> {
        check_names(program)?;
        // Editors on Windows may start a file with a byte-order mark, which WGSL does not allow.
        let written = program.wgsl.trim_start_matches('\u{feff}').trim_end();
        check_is_finished(program.name, written)?;
        let mut rule = Self {
            text: format!("{written}\n{}", declarations(program)),
            program: program.clone(),
        };
        let mut alone = rule.source(false, false);
        for Hook { name, signature, body, .. } in &HOOKS {
            alone.add(format!("fn expected_{name}{signature} {{ {body} }}"));
        }
        let module = alone.check()?;
        let find = |name: &str| {
            module.functions.iter().find(|(_, function)| function.name.as_deref() == Some(name))
        };
        let types = |function: &naga::Function| {
            (
                function.arguments.iter().map(|argument| argument.ty).collect::<Vec<_>>(),
                function.result.as_ref().map(|result| result.ty),
            )
        };
        for Hook { name, signature, body, needed } in &HOOKS {
            let mistake = |message| Err(Error::Shader { name: program.name.into(), message });
            let expected = find(&format!("expected_{name}")).map(|(_, function)| types(function));
            match find(name) {
                Some((_, function)) if Some(types(function)) == expected => {}
                Some((handle, _)) => {
                    let line = module.functions.get_span(handle).location(&alone.text).line_number;
                    return mistake(format!(
                        "{}.wgsl:{line}: declare it as `fn {name}{signature}`",
                        program.name
                    ));
                }
                None if needed(program) => {
                    return mistake(format!("it lacks `fn {name}{signature}`"));
                }
                None => rule.text += &format!("fn {name}{signature} {{ {body} }}\n"),
            }
        }
        Ok(rule)
    }

    /// The start of a kernel that uses this rule.
    pub(super) fn source(&self, rounded_state: bool, factored: bool) -> Source {
        let mut source = Source::new(self.program.name, &self.text);
        source
            .add(wgsl!("lib/rule"))
            .constant("ROUNDED_STATE", rounded_state)
            .constant("FACTORED", factored);
        source
    }

    /// Bytes in a tensor's packed options.
    pub fn record_size(&self) -> u64 {
        16 * record_words(&self.program).len().div_ceil(4) as u64
    }

    /// The fields of the WGSL struct `State`, in order.
    pub(super) fn state_fields(program: &Program) -> Vec<&'static str> {
        let mut fields: Vec<_> =
            program.slots.iter().map(|slot| slot.name).chain(program.input).collect();
        fields.extend(program.orthogonalizes.then_some("orthogonal"));
        // WGSL has no empty struct.
        fields.extend(fields.is_empty().then_some("unused"));
        fields
    }
}

/// Text that stops in mid-function would run on into the library's, and be blamed there.
fn check_is_finished(name: &str, text: &str) -> Result<()> {
    match naga::front::wgsl::parse_str(text) {
        Err(error) if error.location(text).is_some_and(|at| at.offset as usize >= text.len()) => {
            let message = error.emit_to_string_with_path(text, &format!("{name}.wgsl"));
            Err(Error::Shader { name: name.into(), message })
        }
        _ => Ok(()),
    }
}

fn check_names(program: &Program) -> Result<()> {
    let states =
        || RuleSource::state_fields(program).into_iter().chain(program.scalars.iter().copied());
    let options =
        program.options.iter().map(|field| field.name).chain(program.derived.iter().copied());
    let mut names = states().chain(options).chain(program.switches.iter().map(|switch| switch.0));
    let is_identifier = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_')
    };
    if let Some(name) = names.find(|name| !is_identifier(name)) {
        return Err(Error::option(
            program.name,
            name,
            "is no WGSL name; use letters, digits and underscores",
        ));
    }
    match states().find(|name| RESERVED_STATE.contains(name)) {
        Some(name) => {
            Err(Error::option(program.name, name, "is a name that checkpoints use; choose another"))
        }
        None => Ok(()),
    }
}

/// Each word of a record: its field and its type. Those that an f32 update reads come first, so that
/// it loads the fewest vectors.
fn record_words(program: &Program) -> Vec<(String, &'static str)> {
    let given = program
        .options
        .iter()
        .map(|field| format!("{}{}", field.name, if field.is_decay { ".rest" } else { "" }));
    let norms = ["norms.first", "norms.second", "norms.count"].iter().filter(|_| program.probes);
    let filled =
        program.derived.iter().chain(norms).chain(&program.scalars).map(|name| name.to_string());
    let logarithms = program
        .options
        .iter()
        .filter(|field| field.is_decay)
        .map(|field| format!("{}.ln", field.name));
    let options =
        given.chain(filled).chain(logarithms).map(|field| (format!("options.{field}"), "f32"));
    options.chain([("noise_key".into(), "u32")]).collect()
}

/// A record is stored as whole vectors, since every thread of the update loads it.
fn record_packing(program: &Program) -> String {
    let words = record_words(program);
    let (mut pack, mut unpack) = (String::new(), String::new());
    for (index, (field, kind)) in words.iter().enumerate() {
        let word = format!("words[{}][{}]", index / 4, index % 4);
        pack += &format!("{word} = bitcast<u32>(record.{field}); ");
        unpack += &format!("record.{field} = bitcast<{kind}>({word}); ");
    }
    format!(
        "struct Record {{ noise_key: u32, options: Options }}\n\
         alias PackedRecord = array<vec4u, {}>;\n\
         fn pack_record(record: Record) -> PackedRecord {{ var words = PackedRecord(); {pack}return words; }}\n\
         fn unpack_record(words: PackedRecord) -> Record {{ var record = Record(); {unpack}return record; }}\n",
        words.len().div_ceil(4)
    )
}

fn declarations(program: &Program) -> String {
    let join = |parts: &mut dyn Iterator<Item = String>| parts.collect::<String>();
    let given = join(&mut program.options.iter().map(|field| {
        format!("{}: {}, ", field.name, if field.is_decay { "Decay" } else { "f32" })
    }));
    let filled = join(
        &mut program.derived.iter().chain(&program.scalars).map(|name| format!("{name}: f32, ")),
    );
    let state =
        join(&mut RuleSource::state_fields(program).iter().map(|name| format!("{name}: vec4f, ")));
    let switches =
        join(&mut program.switches.iter().map(|(name, on)| format!("const {name} = {on};\n")));
    let copy_given =
        join(&mut program.options.iter().map(|field| format!("o.{0} = group.{0}; ", field.name)));
    let packing = record_packing(program);
    let scalars = || program.scalars.iter().enumerate();
    let load_scalars =
        join(&mut scalars().map(|(index, name)| format!("o.{name} = counter.scalars[{index}]; ")));
    let keep_scalars =
        join(&mut scalars().map(|(index, name)| format!("scalars[{index}] = o.{name}; ")));
    format!(
        "struct GroupOptions {{ {given}}}\n\
         struct Options {{ {given}{filled}norms: Norms }}\n\
         struct State {{ {state}}}\n\
         {packing}{switches}\
         fn options_of(group: GroupOptions, counter: Counter) -> Options {{ var o = Options(); {copy_given}{load_scalars}return o; }}\n\
         fn scalars_of(o: Options) -> array<f32, 3> {{ var scalars = array<f32, 3>(); {keep_scalars}return scalars; }}\n"
    )
}
