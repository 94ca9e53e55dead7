//! What the user may not expect of a run, and what it means for the terminal.

use std::io::IsTerminal;
use std::path::Path;

use flow_core::spec::Spec;

use super::console;
use crate::app::Names;
use crate::app::plan::RunPlan;
use crate::connector::Location;
use crate::engine::Content;

pub(super) fn advise(spec: &Spec, plan: &RunPlan, has_state: bool) {
    for (content, topic) in &plan.outputs[plan.chosen_outputs..] {
        console::note(&format!("`{}` goes to {topic}, as the spec says", content.name()));
    }
    if plan.outputs.iter().all(|(content, _)| *content == Content::Rejects)
        && let Some(first) = Names::outputs(spec).entries().next()
    {
        let name = first.name();
        console::note(&format!(
            "there is no --output, so results are only counted: add `--output {name}=-` to print them, \
             or `--output {name}=rows.parquet` to keep them"
        ));
    }
    let streamed = |(content, location): &&(_, Location)| {
        location.is_stream() && !matches!(content, Content::State { .. })
    };
    for (content, location) in plan.outputs.iter().filter(streamed).filter(|_| has_state) {
        let location = if is_standard(location) { "standard output" } else { &location.to_string() };
        console::warning(&format!(
            "{location} cannot be exactly once: after a crash, the rows of `{}` since the last checkpoint are \
             written again; a directory gets each row once",
            content.name()
        ));
    }
}

/// Whether rows may show on the terminal, typed there or printed by us or by the rest of a shell's pipeline.
pub(super) fn shares_the_terminal(plan: &RunPlan) -> bool {
    let redirected = |location: &Location| is_standard(location) && Path::new("/dev/stdout").is_file();
    plan.outputs
        .iter()
        .any(|(_, location)| location.is_stream() && !redirected(location) && !is_null(location))
        || (plan.inputs.values().flatten().any(is_standard) && std::io::stdin().is_terminal())
}

fn is_standard(location: &Location) -> bool {
    matches!(location, Location::Standard(_))
}

fn is_null(location: &Location) -> bool {
    matches!(location, Location::Files(files) if files.path == Path::new("/dev/null"))
}
