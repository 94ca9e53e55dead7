//! `state`: what a state directory holds, and changes to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flow_core::order::WAITING_ROWS;
use flow_core::schema::Schema;
use flow_core::state::CollectionKind;
use flow_core::window::OPEN_WINDOWS;
use flow_core::yson::duration;

use super::args::StateArguments;
use super::console;
use crate::app::{Names, plan};
use crate::connector::input::Position;
use crate::connector::{self, Location, Schemes};
use crate::disk::RealDisk;
use crate::engine::{ComputationContents, Content, DirectoryContents, Import, StateEdit, StoredCheckpoint};
use crate::error::Error;
use crate::human::{self, counted};
use crate::operator::Pipeline;
use crate::setting::Setting;
use crate::system::unix_now;

/// Only an import needs the pipeline's code.
pub(super) fn state(
    arguments: &StateArguments,
    schemes: &Schemes,
    pipeline: impl FnOnce() -> Result<Pipeline, Error>,
) -> Result<(), Error> {
    let watermark = arguments.set_watermark;
    let edit = StateEdit { directory: arguments.dir.clone(), watermark, disk: Arc::new(RealDisk) };
    let is_lowered = match (arguments.input.is_empty(), watermark) {
        (true, None) => return show(arguments, schemes),
        (true, Some(_)) => edit.lower_watermarks()?,
        (false, _) => import(arguments, schemes, &edit, &pipeline()?)?,
    };
    match watermark.map(human::time) {
        Some(time) if is_lowered => console::success("Lowered", &format!("the watermarks to {time}")),
        Some(time) => {
            console::warning(&format!("no watermark is later than {time}, and none is ever raised"))
        }
        None => {}
    }
    Ok(())
}

/// Says whether any watermark had to be lowered.
fn import(
    arguments: &StateArguments,
    schemes: &Schemes,
    edit: &StateEdit,
    pipeline: &Pipeline,
) -> Result<bool, Error> {
    let computations = pipeline.spec.computations.iter();
    let states =
        computations.flat_map(|it| it.states.iter().map(|state| (it.id.clone(), state.name.clone())));
    let names = Names::states(Setting::Input, &states.collect::<Vec<_>>());
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for argument in &arguments.input {
        let (entry, location) = names.resolve(argument, schemes)?;
        let Content::State { computation, state } = &entry.target else { continue };
        if matches!(location, Location::Kafka(_)) {
            return Err(Error::Usage(format!("`{state}` can be imported only from files or standard input")));
        }
        tables.entry((entry.name(), computation, state)).or_default().push(location);
    }
    let locations: Vec<_> = tables.values().flatten().collect();
    connector::check_overlaps(&locations, &[])?;
    connector::check_apart("state directory", &arguments.dir, &locations, &[])?;
    let imports = tables.iter().map(|(&(name, computation, state), locations)| Import {
        computation: computation.clone(),
        state: state.clone(),
        input: plan::input(name, locations.clone(), arguments.text.options()),
    });
    let (rows, is_lowered) = edit.import(pipeline, imports.collect(), &arguments.drop)?;
    for ((name, ..), rows) in tables.keys().zip(rows) {
        console::success("Imported", &format!("{} as `{name}`", counted(rows, "row")));
    }
    Ok(is_lowered)
}

fn show(arguments: &StateArguments, schemes: &Schemes) -> Result<(), Error> {
    let stored = StoredCheckpoint::open(&arguments.dir)?;
    if arguments.output.is_empty() {
        return console::data(&console::printable(&listing(&stored.contents()?, unix_now())));
    }
    let names = Names::states(Setting::Output, &stored.states());
    let outputs: Vec<_> =
        arguments.output.iter().map(|output| names.resolve(output, schemes)).collect::<Result<_, _>>()?;
    let locations: Vec<_> = outputs.iter().map(|(_, location)| location).collect();
    connector::check_overlaps(&[], &locations)?;
    connector::check_apart("state directory", &arguments.dir, &[], &locations)?;
    let count = outputs.len();
    for (entry, location) in outputs {
        let Content::State { computation, state } = &entry.target else { continue };
        let sink = plan::sink(location, arguments.text.options());
        let rows = stored
            .export(computation, state, sink, Arc::new(RealDisk))
            .map_err(|error| error.among_outputs(count))?;
        console::success("Exported", &format!("{} of `{}`", counted(rows, "row"), entry.name()));
    }
    Ok(())
}

fn listing(contents: &DirectoryContents, now: u64) -> String {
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
    let columns = |schema: &Schema| {
        schema.columns.iter().map(|it| format!("{}: {}", it.name, it.ty)).collect::<Vec<_>>().join(", ")
    };
    let states = contents.states.iter().map(|state| {
        let mut remark = columns(&state.schema);
        if let Some(ttl) = state.ttl {
            remark = format!("ttl {}; {remark}", duration::format(Duration::from_secs(ttl)));
        }
        let keys = counted(state.keys, "key");
        let Some((kind, entries)) = state.entries else {
            return ["state".to_owned(), state.name.clone(), keys, remark];
        };
        let kind = if kind == CollectionKind::Map { "map" } else { "list" };
        let entries = format!("{} {}", human::count(entries), if entries == 1 { "entry" } else { "entries" });
        [kind.to_owned(), state.name.clone(), entries, format!("under {keys}; {remark}")]
    });
    let windows = contents.windows.iter().map(|windows| {
        let mut remark = format!("{}; {}", windows.shape, columns(&windows.fields));
        if let Some(time) = windows.earliest.filter(|_| windows.open > 0) {
            remark += &format!("; none closes before {}", human::time(time));
        }
        let open = format!("{} open", human::count(windows.open));
        ["windows".to_owned(), OPEN_WINDOWS.to_owned(), open, remark]
    });
    let waiting = contents.waiting_rows.iter().map(|(stream, rows)| {
        ["waiting".to_owned(), WAITING_ROWS.to_owned(), counted(*rows, "row"), format!("of `{stream}`")]
    });
    let timers = contents.timers.iter().map(|timers| {
        let earliest = timers
            .earliest
            .map_or_else(String::new, |time| format!("the first is due at {}", human::time(time)));
        ["timers".to_owned(), timers.stream.clone(), counted(timers.count, "timer"), earliest]
    });
    let partitions = contents.partitions.iter().map(|partition| {
        let position = match partition.position.clone().map(Position::from) {
            _ if partition.is_unfinished => "waits for the rest of a row or a footer".to_owned(),
            _ if partition.read_to_end => "read to its end".to_owned(),
            // A file has a position as soon as it is listed.
            Some(position) => match position.get("offset").and_then(Position::as_u64) {
                Some(0) => "not started".to_owned(),
                Some(_) => "read in part".to_owned(),
                None => format!("at {position}"),
            },
            None => "not started".to_owned(),
        };
        ["partition".to_owned(), partition.name.clone(), counted(partition.records, "row"), position]
    });
    let rows: Vec<_> = waiting.chain(windows).chain(states).chain(timers).chain(partitions).collect();
    let keys = if contents.keys > 0 { format!(", {}", counted(contents.keys, "key")) } else { String::new() };
    (!rows.is_empty()).then(|| format!("Computation {}{keys}\n{}", contents.id, human::table(&rows, &[2])))
}
