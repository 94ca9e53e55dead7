//! `state`: what a state directory holds.

use std::sync::Arc;

use super::args::StateArguments;
use super::human::{self, counted};
use super::names::Names;
use super::{console, plan};
use crate::connector::{self, FileOptions};
use crate::disk::RealDisk;
use crate::engine::{ComputationContents, Content, Contents, Stored};
use crate::error::Error;

pub(super) fn state(arguments: &StateArguments) -> Result<(), Error> {
    let stored = Stored::open(&arguments.dir)?;
    if arguments.output.is_empty() {
        return console::data(&console::printable(&listing(&stored.contents()?, human::now())));
    }
    let names = Names::states(&stored.states());
    let outputs: Vec<_> =
        arguments.output.iter().map(|output| names.resolve(output)).collect::<Result<_, _>>()?;
    let places: Vec<_> = outputs.iter().map(|(_, place)| place).collect();
    connector::check_places(&[], &places)?;
    connector::check_apart("state directory", &arguments.dir, &[], &places)?;
    let options = FileOptions { spreadsheet_safe: arguments.spreadsheet_safe, ..FileOptions::default() };
    for (entry, place) in outputs {
        let Content::State { computation, state } = &entry.target else { continue };
        let sink = plan::sink(place, options.clone());
        let rows = stored.state_rows(computation, state)?.write(state, sink, Arc::new(RealDisk))?;
        console::success("Exported", &format!("{} of `{}`", counted(rows, "row"), entry.name()));
    }
    Ok(())
}

fn listing(contents: &Contents, now: u64) -> String {
    let mut sections = vec![format!(
        "Checkpoint {} of {} run, committed at {} ({} ago), {}",
        contents.checkpoint,
        if contents.finished { "a finished" } else { "an open" },
        human::time(contents.committed_at),
        human::seconds(now.saturating_sub(contents.committed_at)),
        human::bytes(contents.bytes),
    )];
    let watermarks =
        contents.watermarks.iter().map(|(stream, time)| [stream.clone(), human::watermark(*time)]);
    sections.push(format!("Watermarks\n{}", human::table(&watermarks.collect::<Vec<_>>(), &[])));
    sections.extend(contents.computations.iter().filter_map(computation));
    sections.join("\n\n") + "\n"
}

fn computation(contents: &ComputationContents) -> Option<String> {
    let states = contents.states.iter().map(|state| {
        let columns = state.schema.columns.iter().map(|column| format!("{}: {}", column.name, column.ty));
        [
            "state".to_owned(),
            state.name.clone(),
            counted(state.keys, "key"),
            columns.collect::<Vec<_>>().join(", "),
        ]
    });
    let timers = contents.timers.iter().map(|timers| {
        let earliest = timers
            .earliest
            .map_or_else(String::new, |time| format!("the first is due at {}", human::time(time)));
        ["timers".to_owned(), timers.stream.clone(), counted(timers.count, "timer"), earliest]
    });
    let partitions = contents.partitions.iter().map(|partition| {
        let position = match &partition.position {
            _ if partition.read_to_end => "read to its end".to_owned(),
            Some(position) => format!("at {position}"),
            None => "not started".to_owned(),
        };
        ["partition".to_owned(), partition.name.clone(), counted(partition.rows, "row"), position]
    });
    let rows: Vec<_> = states.chain(timers).chain(partitions).collect();
    let keys = if contents.keys > 0 { format!(", {}", counted(contents.keys, "key")) } else { String::new() };
    (!rows.is_empty()).then(|| format!("Computation {}{keys}\n{}", contents.id, human::table(&rows, &[2])))
}
