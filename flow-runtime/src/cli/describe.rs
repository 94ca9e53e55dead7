//! `check`, `spec` and `graph`: the commands that read no rows.

use flow_core::names::list;
use flow_core::spec::{Diagnostic, Diagnostics, Severity};
use flow_core::yson::{self, Node};

use super::console::{self, accept};
use crate::app::Names;
use crate::engine::Content;
use crate::error::Error;
use crate::human::counted;
use crate::operator::{Definition, Pipeline};

#[derive(clap::ValueEnum, Clone, Copy, Default)]
pub(super) enum SpecFormat {
    #[default]
    Yson,
    Json,
}

/// Shows as warnings the errors of a host that is not in use.
pub(super) fn warn(pipeline: &Pipeline, errors: impl IntoIterator<Item = Diagnostic>, note: &str) {
    let mut warnings = Diagnostics::default();
    warnings.extend(errors.into_iter().map(|mut error| {
        error.severity = Severity::Warning;
        error.note(note)
    }));
    console::diagnostics(&warnings, &pipeline.source);
}

pub(super) fn check(pipeline: &Pipeline) -> Result<(), Error> {
    let note = "`run` refuses this spec; only a cluster can run it";
    warn(pipeline, pipeline.spec.refusals_when_embedded(), note);
    let handlers = counted(pipeline.handlers.0.len() as u64, "handler");
    let text = if pipeline.is_generated() {
        let (inputs, outputs) = (Names::inputs(&pipeline.spec), Names::outputs(&pipeline.spec));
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

pub(super) fn spec(config: &Node, format: SpecFormat) -> Result<(), Error> {
    console::data(&match format {
        SpecFormat::Yson => yson::to_pretty(config),
        SpecFormat::Json => yson::to_json(config),
    })
}

pub(super) fn graph(definition: &Definition) -> Result<(), Error> {
    let (spec, diagnostics) = definition.spec();
    console::data(&accept(spec, &diagnostics, &definition.source())?.to_mermaid())
}
