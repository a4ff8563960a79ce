use super::*;
use crate::plan::ByRole;
use crate::{Dtype, Rounding, StateFormat, Storage, rules};
use std::sync::Arc;

const PASSES: [TilePass; 6] = [
    TilePass::Measure,
    TilePass::Probe,
    TilePass::Update,
    TilePass::Rest,
    TilePass::Begin,
    TilePass::Switch,
];
const EVERY_STAGE: StageSwitches = StageSwitches {
    skips: true,
    clips_value: true,
    clips_norm: true,
    averages: true,
    zeroes: true,
};

fn rule(rule: &dyn rules::Rule) -> Arc<RuleSource> {
    Arc::new(RuleSource::new(&rule.define().program).unwrap())
}

fn validate(source: &Source) -> naga::Module {
    source.check().unwrap_or_else(|error| panic!("{error}"))
}

/// Validates every pass of `class`, with the caller's roles apart or all in one binding.
fn validate_tile_kernels(class: &Class, narrow: bool, shared: bool) {
    for pass in PASSES {
        let has = |role| match pass {
            TilePass::Measure => {
                role == Role::Grad || (role == Role::Side && class.form.picks_rows)
            }
            _ => class.has(role),
        };
        let home = |role| {
            if shared && pass != TilePass::Measure && matches!(role, Role::Grad | Role::Output) {
                Role::Param
            } else {
                role
            }
        };
        let homes = ByRole::from_fn(|role| has(role).then(|| home(role)));
        validate(&class.tile_kernel(
            pass,
            Variant {
                homes,
                narrow,
                team_size: if shared { 4 } else { 64 },
                banks: if narrow { 2 } else { 1 },
            },
        ));
    }
}

#[test]
fn every_rule_validates_in_every_kernel() {
    for (_, built_in) in rules::all() {
        let rule = rule(&*built_in);
        let factored = rule.program.factored.is_some();
        for (stages, narrow) in [(StageSwitches::default(), false), (EVERY_STAGE, true)] {
            let class = Class::new(
                rule.clone(),
                Form { stages, factored, column_rates: narrow, ..Form::default() },
            )
            .unwrap();
            validate_tile_kernels(&class, narrow, narrow);
            validate(&rule.prepare(Some(stages)));
            if factored {
                validate(&class.factor_sums());
            }
        }
        validate(&rule.prepare(None));
        validate(&rule.norms(4));
        validate(&rule.norms(super::SMALL_WORKGROUP));
        if factored {
            [false, true]
                .iter()
                .for_each(|&scales_rows| drop(validate(&rule.factor_fold(scales_rows))));
        }
        if rule.program.orthogonalizes {
            use MatrixPass::*;
            [Pack, Gram, Polynomial, Apply, Unpack]
                .iter()
                .for_each(|&pass| drop(validate(&rule.matrix(pass))));
        }
    }
}

#[test]
fn every_format_validates_in_every_kernel() {
    let rule = rule(&rules::AdamW::default());
    let halves = [Dtype::Bf16, Dtype::F16];
    let roundings =
        [Rounding::Stochastic, Rounding::Remainder, Rounding::Master, Rounding::Nearest];
    let copies = [None, Some(Dtype::Bf16), Some(Dtype::F16)]
        .map(|copy| (Dtype::F32, Rounding::Stochastic, copy));
    let params = halves
        .iter()
        .flat_map(|&half| roundings.map(|rounding| (half, rounding, None)))
        .chain(copies);
    let mut count = 0;
    for (param, rounding, copy) in params {
        for state in [StateFormat::F32, StateFormat::Bf16, StateFormat::Block8] {
            for grad in [Dtype::F32, Dtype::Bf16, Dtype::F16] {
                // The remaining switches are independent of the formats, so they take turns.
                count += 1;
                let [narrow, shared, picks_rows] = [2, 5, 7].map(|period| count % period == 0);
                let form = Form {
                    storage: Storage { state, rounding },
                    param,
                    grad,
                    copy,
                    picks_rows,
                    stages: EVERY_STAGE,
                    ..Form::default()
                };
                validate_tile_kernels(&Class::new(rule.clone(), form).unwrap(), narrow, shared);
            }
        }
    }
}

#[test]
fn the_row_kernels_validate() {
    for (text, _) in [pick_rows(), move_rows()] {
        validate(&Source { label: "rows", text, bindings: Vec::new() });
    }
}

fn named<'a>(module: &'a naga::Module, name: &str) -> &'a naga::TypeInner {
    &module.types.iter().find(|(_, kind)| kind.name.as_deref() == Some(name)).unwrap().1.inner
}

#[test]
fn rust_and_wgsl_structs_have_one_layout() {
    let module = validate(&Source::new("abi", ""));
    let structs = module
        .types
        .iter()
        .filter(|(_, kind)| matches!(kind.inner, naga::TypeInner::Struct { .. }));
    assert_eq!(structs.count(), abi::LAYOUTS.len());
    for &(name, size, fields) in abi::LAYOUTS {
        let naga::TypeInner::Struct { members, span } = named(&module, name) else {
            panic!("{name}")
        };
        let members: Vec<_> = members
            .iter()
            .map(|member| (member.name.as_deref().unwrap(), member.offset as usize))
            .collect();
        assert_eq!((*span as usize, &members[..]), (size, fields), "{name}");
    }
}

#[test]
fn rust_and_wgsl_agree_on_constants() {
    use crate::Weights;
    let module = validate(&Source::new("abi", ""));
    let shared = [
        ("NONE", abi::NONE),
        ("RESTS", abi::RESTS),
        ("SIDE_RATES", abi::SIDE_RATES as u32),
        ("TRAINING_WEIGHTS", Weights::Training as u32),
        ("EVALUATION_WEIGHTS", Weights::Evaluation as u32),
        ("AVERAGE_WEIGHTS", Weights::Average as u32),
    ];
    for (name, value) in shared {
        let (_, constant) = module
            .constants
            .iter()
            .find(|(_, constant)| constant.name.as_deref() == Some(name))
            .unwrap();
        assert_eq!(
            module.global_expressions[constant.init],
            naga::Expression::Literal(naga::Literal::U32(value)),
            "{name}"
        );
    }
}

#[test]
fn options_and_records_have_the_sizes_that_the_host_assumes() {
    for (name, built_in) in rules::all() {
        let rule = rule(&*built_in);
        let module = validate(&rule.prepare(None));
        let size = |name| u64::from(named(&module, name).size(module.to_ctx()));
        assert_eq!(size("GroupOptions"), 4 * built_in.define().values.len() as u64, "{name}");
        assert_eq!(size("PackedRecord"), rule.record_size(), "{name}");
    }
}
