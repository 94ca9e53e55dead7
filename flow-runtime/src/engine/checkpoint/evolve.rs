//! Whether stored state fits the code as it is now, and what may be discarded where it does not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use flow_core::schema::{Absent, Column, ColumnType, Schema, conform};

use flow_core::state::{CollectionKind, EXPIRY, WRITTEN_AT};
use flow_core::window::OPEN_WINDOWS;

use super::directory::OpenSegments;
use super::inspect::StoredCounts;
use super::manifest::{Manifest, StoredComputation, StoredState};
use crate::engine::graph::Node;
use crate::engine::store::{KeyCodec, Keys};
use crate::error::Error;
use crate::setting::Setting;

/// What is carried over to a computation whose layout has changed.
#[derive(Default)]
pub(super) struct Migration {
    pub drops_all: bool,
    /// For each state, the stored columns that are kept and the schema that it has now.
    pub states: BTreeMap<String, (Vec<String>, Schema)>,
    pub timers: BTreeSet<String>,
    pub key: Option<KeyWidening>,
}

/// Gives stored keys the bytes that they have now that a key column has a wider type.
pub(super) struct KeyWidening {
    from: KeyCodec,
    to: KeyCodec,
    columns: Schema,
}

impl KeyWidening {
    fn new(was: &Schema, is: &Schema) -> Option<Self> {
        let pairs = || was.columns.iter().zip(&is.columns);
        let widens = was.columns.len() == is.columns.len()
            && pairs().all(|(was, is)| was.name == is.name && reads_as(was.ty.required(), is.ty.required()));
        // A key's bytes are the same whether or not a column may be null.
        let optional = |key: &Schema| {
            let column =
                |it: &Column| Column::new(&it.name, ColumnType::Optional(Box::new(it.ty.required().clone())));
            Schema::new(key.columns.iter().map(column).collect())
        };
        let columns = widens.then(|| optional(is))?;
        Some(Self { from: KeyCodec::new(&optional(was)).ok()?, to: KeyCodec::new(&columns).ok()?, columns })
    }

    pub(super) fn apply(&self, keys: &Keys) -> Result<Keys, Error> {
        let failed = |reason: String| Error::Failed(format!("cannot widen a stored key: {reason}"));
        let rows = self.from.decode((0..keys.len()).map(|row| keys.get(row)).collect());
        let rows = conform(&rows.map_err(|it| failed(it.to_string()))?, &self.columns, Absent::Refuse);
        Ok(self.to.encode(&rows.map_err(|it| failed(it.to_string()))?))
    }
}

struct FitCheck<'a> {
    dropped: &'a [String],
    replaced: &'a [(&'a str, &'a str)],
    /// The id of the computation that is being checked.
    computation: &'a str,
    /// Each problem comes with the name whose dropping settles it.
    problems: Vec<(String, String)>,
}

/// The migration of each node, or `None` where nothing has changed.
pub(super) fn plan(
    directory: &Path,
    manifest: &Manifest,
    nodes: &[&Node],
    dropped: &[String],
    replaced: &[(&str, &str)],
) -> Result<Vec<Option<Migration>>, Error> {
    let node = |id: &str| nodes.iter().position(|node| node.spec.id == id);
    let mut check = FitCheck { dropped, replaced, computation: "", problems: Vec::new() };
    let mut migrations: Vec<_> = nodes.iter().map(|_| None).collect();
    let mut strangers = Vec::new();
    for stored in &manifest.computations {
        check.computation = &stored.id;
        match node(&stored.id) {
            Some(number)
                if is_unchanged(stored, nodes[number]) && replaced.iter().all(|(id, _)| *id != stored.id) => {
            }
            Some(number) => {
                let counts = StoredCounts::take(&OpenSegments::open(directory, &stored.segments)?)?;
                migrations[number] = Some(check.computation(stored, nodes[number], &counts));
            }
            None if stored.all_segments().next().is_none() && stored.source.is_none()
                || check.allows(&stored.id) => {}
            None => strangers.push(format!("`{}`", stored.id)),
        }
    }
    let directory = directory.display();
    if !strangers.is_empty() {
        return Err(Error::Failed(format!(
            "{directory} holds the state of another pipeline: this spec has no computation {}. Give each pipeline its \
             own directory; if a computation was removed on purpose, discard what it kept with `{drop} COMPUTATION`",
            strangers.join(" or "),
            drop = Setting::Drop
        )));
    }
    if check.problems.is_empty() {
        return Ok(migrations);
    }
    let line = |(problem, name): &(_, _)| {
        format!("\n  {problem}; to discard the data, add `{} {name}`", Setting::Drop)
    };
    let lines: String = check.problems.iter().map(line).collect();
    let mut message =
        format!("the state in {directory} does not fit this program, and nothing was changed:{lines}");
    // Open windows cannot be imported.
    if check.problems.iter().any(|(_, name)| name != OPEN_WINDOWS) {
        message += &format!(
            "\nTo keep a state's data instead, export it with `state {directory} {} NAME=FILE`, edit the file, and \
             import it with `{}`",
            Setting::Output,
            Setting::Input
        );
    }
    Err(Error::Failed(message))
}

fn is_unchanged(stored: &StoredComputation, node: &Node) -> bool {
    let is_same = |state: &StoredState| {
        let now = node.states().iter().find(|now| now.name == state.name);
        now.is_some_and(|now| {
            layout(&now.schema) == layout(&state.schema)
                && (now.collection, now.ttl.map(|ttl| ttl.seconds)) == (state.collection, state.ttl)
        })
    };
    layout(&stored.key) == layout(&node.key)
        && stored.window == node.spec.window
        && stored.states.iter().all(is_same)
        && stored.timers.iter().all(|id| node.spec.timers.iter().any(|timer| timer.id == *id))
}

/// The names and types, as they come back from a manifest.
fn layout(schema: &Schema) -> Vec<(String, String)> {
    let schema = Schema::from_arrow(&schema.to_stored_arrow()).unwrap_or_else(|_| schema.clone());
    schema.columns.iter().map(|column| (column.name.clone(), column.ty.to_string())).collect()
}

impl FitCheck<'_> {
    fn allows(&self, name: &str) -> bool {
        let is_qualified = |dropped: &str| dropped.split_once(':') == Some((self.computation, name));
        self.dropped.iter().any(|dropped| dropped == name || is_qualified(dropped))
    }

    /// Notes a problem unless the user has settled it.
    fn refuse(&mut self, name: &str, problem: String) {
        if !self.allows(name) {
            self.problems.push((problem, name.to_owned()));
        }
    }

    fn computation(&mut self, stored: &StoredComputation, node: &Node, counts: &StoredCounts) -> Migration {
        let id = &stored.id;
        let types = |key: &Schema| {
            key.columns.iter().map(|it| (it.name.clone(), it.ty.required().to_string())).collect::<Vec<_>>()
        };
        let keys_with = |state: &StoredState| match self.replaced.contains(&(id, &state.name)) {
            true => 0,
            false => counts.states.get(&state.name).copied().unwrap_or(0),
        };
        let states: Vec<_> = stored.states.iter().map(|state| (state, keys_with(state))).collect();
        let stored_key = renamed(&stored.key, &node.key);
        let has_new_key = types(&stored_key) != types(&node.key) && node.is_keyed();
        let key = has_new_key.then(|| KeyWidening::new(&stored_key, &node.key)).flatten();
        if has_new_key && key.is_none() {
            if states.iter().any(|&(_, keys)| keys > 0) || !counts.timers.is_empty() {
                let (was, is) = (shown(&stored.key), shown(&node.key));
                let keys = counts.keys;
                self.refuse(
                    id,
                    format!("the key of `{id}` was ({was}) and is now ({is}), and {keys} keys are stored"),
                );
            }
            return Migration { drops_all: true, ..Migration::default() };
        }
        let mut migration = Migration { key, ..Migration::default() };
        // Windows of another shape would close at the wrong times, and their timers go with them.
        let is_reshaped = stored.window != node.spec.window;
        let open = counts.items(OPEN_WINDOWS);
        let is_discarded = |name: &str| is_reshaped && stored.keeps_windows_in(name);
        if let Some(was) = stored.window.as_ref().filter(|_| is_reshaped && open > 0) {
            let is = node.spec.window.as_ref().map_or_else(|| "gone".to_owned(), |is| format!("`{is}`"));
            let open = if open == 1 { "1 window is".to_owned() } else { format!("{} windows are", open) };
            let change = format!("the window of `{id}` was `{was}` and is now {is}, and {open} open");
            match self.allows(id) || self.allows(OPEN_WINDOWS) {
                true => tracing::warn!(
                    "{change}; their rows are discarded, so a window that spans this restart lacks them"
                ),
                false => self.refuse(OPEN_WINDOWS, change),
            }
        }
        for (state, keys) in states.into_iter().filter(|(state, _)| !is_discarded(&state.name)) {
            let name = &state.name;
            match node.states().iter().find(|now| now.name == *name) {
                _ if keys == 0 => {}
                Some(now) if now.collection != state.collection && self.allows(id) => {}
                Some(now) if now.collection != state.collection => {
                    let [was, is] = [state.collection, now.collection].map(CollectionKind::type_name);
                    self.refuse(
                        name,
                        format!("`{name}` was a `{was}` and is now a `{is}`, and {keys} keys have it"),
                    );
                }
                Some(now) => migration
                    .states
                    .extend(self.state(id, state, &now.schema, counts).map(|it| (name.clone(), it))),
                None if self.allows(id) => {}
                None => self
                    .refuse(name, format!("`{id}` no longer has the state `{name}`, which {keys} keys have")),
            }
        }
        // The timers of expiry are set anew from the values.
        let timers = counts.timers.iter().filter(|(stream, _)| !is_discarded(stream) && *stream != EXPIRY);
        for (stream, (count, _)) in timers {
            if node.spec.timers.iter().any(|timer| timer.id == *stream) {
                migration.timers.insert(stream.clone());
            } else if !self.allows(id) {
                self.refuse(
                    stream,
                    format!("`{id}` no longer has the timer stream `{stream}`, which has {count} timers"),
                );
            }
        }
        migration
    }

    /// The columns to keep and the new schema; `None` if the whole state is discarded.
    fn state(
        &mut self,
        id: &str,
        stored: &StoredState,
        now: &Schema,
        counts: &StoredCounts,
    ) -> Option<(Vec<String>, Schema)> {
        let name = &stored.name;
        let (mut kept, mut problems) = (Vec::new(), Vec::new());
        for column in &stored.schema.columns {
            let (field, was) = (format!("{name}.{}", column.name), &column.ty);
            let values = counts.values.get(&(name.clone(), column.name.clone())).copied().unwrap_or(0);
            match now.column(&column.name) {
                Some(now) if reads_as(was, &now.ty) => kept.push(column.name.clone()),
                _ if values == 0 || self.allows(&field) || column.name == WRITTEN_AT => {}
                Some(now) => {
                    let droppable = if may_be_absent(now) { &field } else { name };
                    problems.push((format!("`{field}` was {was} and is now {}", now.ty), droppable.clone()))
                }
                None => problems.push((
                    format!("`{field}` is gone from the type, and {values} keys have a value in it"),
                    field,
                )),
            }
        }
        let is_named = |column: &Column| {
            problems.iter().any(|(it, _)| it.starts_with(&format!("`{name}.{}`", column.name)))
        };
        let unfilled =
            now.columns.iter().filter(|it| !kept.contains(&it.name) && !may_be_absent(it) && !is_named(it));
        let unfilled: Vec<_> = unfilled
            .map(|it| format!("stored keys have no value for `{name}.{}`: make it an `Option` or mark it `#[flow(default)]`", it.name))
            .collect();
        problems.extend(unfilled.into_iter().map(|problem| (problem, name.clone())));
        if !problems.is_empty() && (self.allows(name) || self.allows(id)) {
            return None;
        }
        self.problems.append(&mut problems);
        Some((kept, now.clone()))
    }
}

fn may_be_absent(column: &Column) -> bool {
    column.is_nullable() || column.has_default
}

/// Whether every value of the old type is one of the new.
fn reads_as(was: &ColumnType, is: &ColumnType) -> bool {
    use ColumnType::{Dict, List, Struct, Tuple, Variant};
    let holds_nulls = is.is_nullable() || !was.is_nullable();
    holds_nulls
        && match (was.required(), is.required()) {
            (List(was), List(is)) => reads_as(was, is),
            (Dict(old_key, was), Dict(key, is)) => reads_as(old_key, key) && reads_as(was, is),
            (Tuple(was), Tuple(is)) => {
                was.len() == is.len() && was.iter().zip(is).all(|(was, is)| reads_as(was, is))
            }
            (Struct(was), Struct(is)) => {
                was.iter().all(|was| is.iter().any(|is| is.name == was.name && reads_as(&was.ty, &is.ty)))
                    && is.iter().all(|is| may_be_absent(is) || was.iter().any(|was| was.name == is.name))
            }
            (Variant(was), Variant(is)) => alternatives(was) == alternatives(is) && reads_as(was, is),
            (was, is) => was == is || widens(was, is),
        }
}

fn alternatives(variant: &ColumnType) -> Vec<&str> {
    match variant {
        ColumnType::Struct(members) => members.iter().map(|member| &*member.name).collect(),
        _ => Vec::new(),
    }
}

/// Whether the new type of number holds every value of the old one exactly.
fn widens(was: &ColumnType, is: &ColumnType) -> bool {
    let integers = |ty: &ColumnType| ty.as_simple().filter(|it| it.micros_per_unit().is_none())?.bounds();
    let whole_numbers = match is {
        ColumnType::Float => Some((-1 << f32::MANTISSA_DIGITS, 1 << f32::MANTISSA_DIGITS)),
        ColumnType::Double => Some((-1 << f64::MANTISSA_DIGITS, 1 << f64::MANTISSA_DIGITS)),
        _ => integers(is),
    };
    (was, is) == (&ColumnType::Float, &ColumnType::Double)
        || integers(was).zip(whole_numbers).is_some_and(|(was, is)| is.0 <= was.0 && was.1 <= is.1)
}

/// The stored key, with today's name for each column that still has one of its fields. A column is named after the
/// fields of all streams, as in `id_or_seller`, so its name changes when a stream joins or leaves.
fn renamed(stored: &Schema, now: &Schema) -> Schema {
    let fields =
        |name: &str| name.trim_end_matches('_').split("_or_").map(str::to_owned).collect::<BTreeSet<_>>();
    let mut key = stored.clone();
    for (was, is) in key.columns.iter_mut().zip(&now.columns) {
        // A name that has moved to another position means that the key was reordered.
        if now.column(&was.name).is_none() && !fields(&was.name).is_disjoint(&fields(&is.name)) {
            was.name.clone_from(&is.name);
        }
    }
    key
}

fn shown(key: &Schema) -> String {
    let columns = key.columns.iter().map(|column| format!("{}: {}", column.name, column.ty.required()));
    columns.collect::<Vec<_>>().join(", ")
}
