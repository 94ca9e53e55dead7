//! Refuses inputs and outputs whose locations overlap.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::path::{FileLocation, resolve};
use super::read::listing::Selection;
use super::write::names::sample_part_name;
use crate::connector::kafka::Topic;
use crate::connector::location::Location;
use crate::error::Error;

/// Refuses an output that would overwrite an input or be read as one, and two outputs in one place.
pub(crate) fn check_overlaps(inputs: &[&Location], outputs: &[&Location]) -> Result<(), Error> {
    for (locations, stream) in [(inputs, "input"), (outputs, "output")] {
        if locations.iter().filter(|location| matches!(location, Location::Standard(_))).count() > 1 {
            return Err(Error::Usage(format!(
                "only one {stream} can be standard {stream} (-): give the others files"
            )));
        }
    }
    if let Some(topic) = topics(outputs).find(|output| topics(inputs).any(|input| input.overlaps(output))) {
        return Err(Error::Usage(format!("the output {topic} is also an input: write to another topic")));
    }
    let outputs: Vec<_> = on_disk(outputs).map(|files| (files, resolve(&files.path))).collect();
    for (index, (output, path)) in outputs.iter().enumerate() {
        for (other, other_path) in &outputs[..index] {
            check_unmixed((other.path.display(), other_path), (output.path.display(), path))?;
        }
    }
    for input in on_disk(inputs) {
        let selection = resolved_selection(input)?;
        let linked = selection.linked_files();
        for (output, path) in &outputs {
            let written = match output.is_directory() {
                true => path.join(sample_part_name(output.kind_in_directory())),
                false => path.clone(),
            };
            check_unread((output.path.display(), &written), (input.path.display(), &selection), &linked)?;
        }
    }
    Ok(())
}

/// Refuses two outputs of which one lies in the other. Each is given as it is shown and as its path.
pub(in crate::connector) fn check_unmixed(
    (first, first_path): (impl Display, &Path),
    (second, second_path): (impl Display, &Path),
) -> Result<(), Error> {
    if first_path.starts_with(second_path) || second_path.starts_with(first_path) {
        return Err(Error::Usage(format!(
            "the outputs {first} and {second} would mix: give each a place of its own"
        )));
    }
    Ok(())
}

/// Refuses an output that writes a file which the input lists, or which one of its links leads to.
pub(in crate::connector) fn check_unread(
    (output, written): (impl Display, &Path),
    (input, selection): (impl Display, &Selection),
    linked: &[PathBuf],
) -> Result<(), Error> {
    let harm = if selection.root == written || linked.iter().any(|file| file == written) {
        "overwrite"
    } else if selection.covers(written) {
        "be read as part of"
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!("the output {output} would {harm} the input {input}: write it somewhere else")))
}

/// Refuses an output at or under `path`, which is the run's `what`, and an input directory that holds it.
pub(crate) fn check_apart(
    what: &str,
    path: &Path,
    inputs: &[&Location],
    outputs: &[&Location],
) -> Result<(), Error> {
    let resolved = resolve(path);
    if let Some(output) = on_disk(outputs).find(|output| resolve(&output.path).starts_with(&resolved)) {
        let relation = if resolve(&output.path) == resolved { "is also" } else { "is inside" };
        return Err(Error::Usage(format!(
            "the output {} {relation} the {what}: write it somewhere else",
            output.path.display()
        )));
    }
    for input in on_disk(inputs) {
        if resolved_selection(input)?.covers(&resolved.join("file")) {
            return Err(Error::Usage(format!(
                "the {what} {} would be read as part of the input {}: put it somewhere else",
                path.display(),
                input.path.display()
            )));
        }
    }
    Ok(())
}

fn resolved_selection(input: &FileLocation) -> Result<Selection, Error> {
    let mut selection = Selection::new(input)?;
    selection.root = resolve(&selection.root);
    Ok(selection)
}

fn topics<'a>(locations: &[&'a Location]) -> impl Iterator<Item = &'a Topic> {
    locations
        .iter()
        .filter_map(|location| if let Location::Kafka(topic) = location { Some(&**topic) } else { None })
}

fn on_disk<'a>(locations: &[&'a Location]) -> impl Iterator<Item = &'a FileLocation> {
    locations.iter().filter_map(|location| match location {
        Location::Files(files) if !files.is_stream() => Some(files),
        _ => None,
    })
}
