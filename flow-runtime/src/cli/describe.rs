//! `check`, `spec` and `graph`: the commands that read no rows.

use flow_core::names::list;
use flow_core::spec::{Diagnostics, Severity};
use flow_core::yson;

use super::args::SpecFormat;
use super::console::{self, accept};
use super::names::FlagNames;
use crate::engine::Content;
use crate::error::Error;
use crate::human::counted;
use crate::operator::{Definition, Pipeline};

pub(super) fn check(pipeline: &Pipeline) -> Result<(), Error> {
    let mut cluster_only = Diagnostics::default();
    cluster_only.extend(pipeline.spec.refusals_when_embedded().into_iter().map(|mut refusal| {
        refusal.severity = Severity::Warning;
        refusal.note("`run` refuses this spec; only a cluster can run it")
    }));
    console::diagnostics(&cluster_only, &pipeline.source);
    let handlers = counted(pipeline.handlers.0.len() as u64, "handler");
    let text = if pipeline.is_generated() {
        let (inputs, outputs) = (FlagNames::inputs(&pipeline.spec), FlagNames::outputs(&pipeline.spec));
        let is_state = |content: &Content| matches!(content, Content::State { .. });
        let streams = outputs.expected().filter(|output| !is_state(&output.target));
        let results = streams.chain(outputs.entries().filter(|output| is_state(&output.target)));
        let inputs = list(inputs.expected().map(|input| input.name()));
        let outputs = Some(list(results.map(|output| output.name()))).filter(|names| !names.is_empty());
        format!(
            "{handlers}: the pipeline reads {inputs}, and gives {}",
            outputs.as_deref().unwrap_or("no rows")
        )
    } else {
        let computations = counted(pipeline.spec.computations.len() as u64, "computation");
        format!("{handlers} against {computations} of {}: the code fits the spec", pipeline.source.name)
    };
    console::success("Checked", &text);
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

pub(super) fn graph(definition: &Definition) -> Result<(), Error> {
    let (spec, diagnostics) = definition.spec();
    console::data(&accept(spec, &diagnostics, &definition.source())?.to_mermaid())
}
