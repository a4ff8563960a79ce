//! Which files, constants and bindings make up each kernel.

use super::accessors::{Bound, add_formats};
use super::{Binding, Class, Plane, RuleSource, Source, StageSwitches, Variant, wgsl};
use crate::Dtype;
use crate::device::Access::{self, Read, Uniform, Write};
use crate::plan::{ByRole, Role};

/// Threads in the one workgroup of `prepare`.
pub const PREPARE_WORKGROUP: u64 = 256;
/// Threads in a workgroup of the kernels that are not tuned.
pub const SMALL_WORKGROUP: u64 = 64;

/// The kernels that give a team of threads to each tile. Each has a file of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TilePass {
    Measure,
    Probe,
    Update,
    Rest,
    Begin,
    Switch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum MatrixPass {
    Pack,
    Gram,
    Polynomial,
    Apply,
    Unpack,
}

impl Source {
    fn stages(&mut self, stages: StageSwitches) -> &mut Self {
        self.constant("SKIPS_NON_FINITE", stages.skips)
            .constant("CLIPS_VALUE", stages.clips_value)
            .constant("CLIPS_NORM", stages.clips_norm)
    }

    fn sums(&mut self) -> &mut Self {
        self.add(wgsl!("lib/reduce")).add(wgsl!("lib/squares"))
    }

    fn control(&mut self) -> &mut Self {
        self.bind(Binding::Control, Uniform, "control: Control")
    }

    fn records(&mut self, access: Access) -> &mut Self {
        self.bind(Binding::Records, access, "records: array<PackedRecord>")
    }

    fn members(&mut self) -> &mut Self {
        self.bind(Binding::Members, Read, "members: array<Member>")
    }
}

impl RuleSource {
    /// `stages` is given for the one family whose kernel also decides the step.
    pub fn prepare(&self, stages: Option<StageSwitches>) -> Source {
        let mut source = self.source(false, false);
        source
            .count("WORKGROUP_SIZE", PREPARE_WORKGROUP)
            .constant("DECIDES", stages.is_some())
            .stages(stages.unwrap_or_default());
        source.bind(Binding::Arguments, Uniform, "request: Request").bind(
            Binding::Control,
            Write,
            "control: Control",
        );
        source.bind(Binding::Partials, Read, "partials: array<vec4f>").bind(
            Binding::FirstBad,
            Write,
            "first_bad: u32",
        );
        source.bind(Binding::Groups, Read, "groups: array<GroupOptions>").bind(
            Binding::Counters,
            Write,
            "counters: array<Counter>",
        );
        source
            .members()
            .records(Write)
            .sums()
            .add(wgsl!("lib/noise"))
            .add(wgsl!("stages/decide"))
            .add(wgsl!("kernels/prepare"));
        source
    }

    pub fn norms(&self, team_size: u64) -> Source {
        let mut source = self.source(false, false);
        source.count("WORKGROUP_SIZE", SMALL_WORKGROUP).count("TEAM_SIZE", team_size);
        source.control().members().records(Write);
        source
            .bind(Binding::Probed, Read, "probed: array<mat2x4f>")
            .sums()
            .add(wgsl!("kernels/norms"));
        source
    }

    pub fn factor_fold(&self, scales_rows: bool) -> Source {
        let mut source = self.source(false, true);
        source
            .count("WORKGROUP_SIZE", SMALL_WORKGROUP)
            .constant("SCALES_ROWS", scales_rows)
            .control()
            .records(Read);
        source.bind(Binding::Arguments, Read, "tiles: array<FactorFold>").bind(
            Binding::Role(Role::Side),
            Write,
            "side: array<f32>",
        );
        source
            .add(wgsl!("lib/reduce"))
            .add(wgsl!("stages/factors"))
            .add(wgsl!("kernels/factor_fold"));
        source
    }

    pub fn matrix(&self, pass: MatrixPass) -> Source {
        let mut source = self.source(false, false);
        source.count("WORKGROUP_SIZE", SMALL_WORKGROUP).control().records(Read);
        source.bind(Binding::Arguments, Uniform, "batch: MatrixBatch").bind(
            Binding::Product,
            Write,
            "product: array<vec4f>",
        );
        if matches!(pass, MatrixPass::Pack | MatrixPass::Unpack) {
            source.bind(Binding::Role(Role::Side), Write, "side: array<u32>");
            source.constant("PACKS", pass == MatrixPass::Pack).add(wgsl!("kernels/matrix_layout"));
        } else {
            source.bind(Binding::Left, Read, "left: array<vec4f>").bind(
                Binding::Right,
                Read,
                "right: array<vec4f>",
            );
            source
                .constant("GRAM", pass == MatrixPass::Gram)
                .constant("POLYNOMIAL", pass == MatrixPass::Polynomial);
            source.add(wgsl!("kernels/matrix_product"));
        }
        source
    }
}

impl Class {
    fn staged_gradient(&self, source: &mut Source) {
        let program = &self.rule.program;
        source.constant(
            "GRADIENT_LIMIT",
            format_args!("{:e}f", f32::from_bits(program.gradient_limit_bits)),
        );
        source.constant("MAXIMIZES", program.maximize).add(wgsl!("stages/gradient"));
    }

    pub fn factor_sums(&self) -> Source {
        let mut source = self.rule.source(false, true);
        source
            .count("WORKGROUP_SIZE", SMALL_WORKGROUP)
            .count("GRADS_PER_WORD", 4 / self.form.grad.size())
            .stages(self.form.stages)
            .control();
        source.bind(Binding::Arguments, Read, "tiles: array<FactorBlock>");
        source.bind(Binding::Role(Role::Grad), Read, "grad: array<u32>").bind(
            Binding::Role(Role::Side),
            Write,
            "side: array<f32>",
        );
        add_formats(&mut source, self);
        self.staged_gradient(&mut source);
        source.records(Read).add(wgsl!("stages/factors")).add(wgsl!("kernels/factor_sums"));
        source
    }

    pub fn tile_kernel(&self, pass: TilePass, variant: Variant) -> Source {
        let (form, program) = (&self.form, &self.rule.program);
        let uses = |role| pass != TilePass::Probe || !matches!(role, Role::Output | Role::Average);
        let access = |role| match (pass, role) {
            (TilePass::Probe, Role::Side) if program.orthogonalizes => Write,
            (TilePass::Measure | TilePass::Probe, _) | (_, Role::Input | Role::Side) => Read,
            _ => Write,
        };
        let homes = ByRole::from_fn(|role| variant.homes[role].filter(|_| uses(role)));
        let bound = Bound {
            class: self,
            homes,
            narrow: variant.narrow,
            banks: variant.banks,
            access: &access,
        };

        let rounded_state = form.storage.state != crate::StateFormat::F32;
        let mut source = if pass == TilePass::Measure {
            Source::new("measure", "")
        } else {
            self.rule.source(rounded_state, form.factored)
        };
        source.add(variant.table_entry(self));
        source
            .count("TEAM_SIZE", variant.team_size.into())
            .count("WORKGROUP_SIZE", variant.teams() * u64::from(variant.team_size))
            .count("RUN_LEN", self.run_len)
            .constant("NARROW", variant.narrow);
        source
            .stages(form.stages)
            .control()
            .bind(Binding::Arguments, Read, "tiles: array<TableEntry>")
            .add(wgsl!("lib/run"));
        let picks = form.picks_rows
            && matches!(pass, TilePass::Measure | TilePass::Probe | TilePass::Update);
        source.add(if picks { wgsl!("access/picked_rows") } else { wgsl!("access/every_run") });
        bound.declare(&mut source);
        bound.gradient(&mut source);
        add_formats(&mut source, self);

        if pass == TilePass::Measure {
            source.bind(Binding::RawClipValue, Uniform, "raw_clip_value: vec4f").bind(
                Binding::FirstBad,
                Write,
                "first_bad: atomic<u32>",
            );
            source
                .members()
                .bind(Binding::Partials, Write, "partials: array<vec4f>")
                .sums()
                .add(wgsl!("kernels/measure"));
            return source;
        }
        bound.weights_and_state(&mut source);
        self.staged_gradient(&mut source);
        source.records(Read).add(wgsl!("stages/rates")).add(wgsl!("stages/average"));
        source
            .constant("HAS_COLUMN_RATES", form.column_rates)
            .constant("HAS_DESTINATION", bound.has_destination());
        match pass {
            TilePass::Probe => source
                .bind(Binding::Probed, Write, "probed: array<mat2x4f>")
                .sums()
                .add(wgsl!("kernels/probe")),
            TilePass::Rest => source.add(wgsl!("kernels/rest")).add(wgsl!("kernels/each_run")),
            TilePass::Begin => source
                .constant("STARTS", program.starts)
                .add(wgsl!("kernels/begin"))
                .add(wgsl!("kernels/each_run")),
            TilePass::Switch => source
                .constant("HAS_STASH", self.plane(Plane::STASH).is_some())
                .constant("PARAM_IS_F32", form.param == Dtype::F32)
                .constant("EVALUATES", program.evaluates)
                .add(wgsl!("kernels/switch"))
                .add(wgsl!("kernels/each_run")),
            _ => source.constant("ZEROES_GRAD", form.stages.zeroes).add(wgsl!("kernels/update")),
        };
        source
    }
}

/// A kernel that declares its own bindings.
fn standalone(label: &'static str, text: &str) -> String {
    std::mem::take(&mut Source::new(label, "").add(text).text)
}

pub fn pick_rows() -> (String, [Access; 4]) {
    (standalone("pick_rows", wgsl!("kernels/pick_rows")), [Uniform, Read, Read, Write])
}

pub fn move_rows() -> (String, [Access; 4]) {
    (standalone("move_rows", wgsl!("kernels/move_rows")), [Uniform, Read, Read, Write])
}
