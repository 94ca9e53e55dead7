//! `check`, `spec` and `graph`: the commands that read no rows.

use flow_core::spec::{Diagnostics, Severity, Spec, SpecSource};
use flow_core::yson;

use super::args::SpecFormat;
use super::human::counted;
use super::{accept, console};
use crate::error::Error;
use crate::operator::Pipeline;

pub(super) fn check(pipeline: &Pipeline) -> Result<(), Error> {
    let mut cluster_only = Diagnostics::default();
    cluster_only.extend(pipeline.spec.refusals_when_embedded().into_iter().map(|mut refusal| {
        refusal.severity = Severity::Warning;
        refusal.note("`run` refuses this spec; only a cluster can run it")
    }));
    console::diagnostics(&cluster_only, &pipeline.source);
    console::success(
        "Checked",
        &format!(
            "{} against {} of {}: the code fits the spec",
            counted(pipeline.handlers.0.len() as u64, "handler"),
            counted(pipeline.spec.computations.len() as u64, "computation"),
            pipeline.source.name,
        ),
    );
    Ok(())
}

pub(super) fn spec(pipeline: &Pipeline, format: SpecFormat) -> Result<(), Error> {
    #[cfg(feature = "companion")]
    let filled = super::cluster::config(pipeline)?;
    #[cfg(not(feature = "companion"))]
    let filled = pipeline.linked.filled(&pipeline.spec);
    console::data(&match format {
        SpecFormat::Yson => yson::to_pretty(&filled),
        SpecFormat::Json => yson::to_json(&filled),
    })
}

pub(super) fn graph(source: &SpecSource) -> Result<(), Error> {
    let (spec, diagnostics) = Spec::parse(source);
    console::data(&accept(spec, &diagnostics, source)?.to_mermaid())
}
