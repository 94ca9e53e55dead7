//! From a computation of the spec to its view.

use std::collections::BTreeMap;

use bumpalo::Bump;

use super::graph::{self, Demand, DemandPurpose};
use super::{ColumnView, ComputationView, EntryView, Need, NeedPurpose, SectionView, TableView, TimeView};
use crate::schema::{Arena, Column, Schema};
use crate::spec::{Computation, KeyColumn, ResourceRef, Spec, TimeFormat, TimeType, TimerStream};
use crate::yson::Span;

/// What is known beyond the computation itself.
#[derive(Clone, Copy)]
pub(super) enum ViewContext<'a> {
    Spec(&'a Spec),
    /// A cluster's job, whose worker gives the streams' schemas.
    Job {
        schemas: &'a BTreeMap<String, Schema>,
        resource_classes: &'a BTreeMap<String, String>,
    },
}

impl ComputationView<'_> {
    /// Calls `user` with the view of one of the spec's computations.
    pub fn with<T>(
        spec: &Spec,
        computation: &Computation,
        user: impl FnOnce(&ComputationView<'_>) -> T,
    ) -> T {
        user(&ViewArena::default().view(ViewContext::Spec(spec), computation))
    }
}

/// Holds the parts of views.
#[derive(Default)]
pub(super) struct ViewArena {
    types: Arena,
    parts: Bump,
}

impl ViewArena {
    pub fn view<'a>(&'a self, context: ViewContext<'a>, computation: &'a Computation) -> ComputationView<'a> {
        let entry = |key: &str, name: &'a str| EntryView {
            name,
            span: computation.locate(&[key, name]),
            parents: self.parts.alloc_slice_copy(&Vec::from_iter(computation.parents(name))),
            ..EntryView::default()
        };
        let section = |key: &str, entries: Vec<EntryView<'a>>| SectionView {
            span: computation.locate(&[key]),
            entries: self.parts.alloc_slice_copy(&entries),
        };

        // A job's spec, as the companion keeps it, has no `watermark_strategy`.
        let spec = if let ViewContext::Spec(spec) = context { Some(spec) } else { None };
        let own_time = spec.map(|_| time(computation));
        let inputs = computation.inputs.iter().map(|id| EntryView {
            schema: self.schema(context, id),
            needs: self.reader_needs(context, computation, id),
            key: self.parts.alloc_slice_fill_iter(
                computation.key_in(id).columns.iter().map(|column| &*self.parts.alloc_str(&column.name)),
            ),
            time: spec.and_then(|spec| spec.producer(id)).map(|producer| TimeView {
                bound: time(producer).bound.filter(|_| producer.passthrough),
                ..time(producer)
            }),
            ..entry("input_stream_ids", id)
        });
        let sources = computation.sources.iter().map(|source| EntryView {
            needs: self.needs(graph::key_demands(computation, &source.id), false),
            time: own_time.map(|time| TimeView { column: None, ..time }),
            ..entry("source_streams", &source.id)
        });
        let outputs = computation.outputs.iter().map(|id| EntryView {
            schema: self.schema(context, id),
            needs: self.writer_needs(context, id),
            time: own_time,
            ..entry("output_stream_ids", id)
        });
        // No parameter stands for the state and the timers that windows, ordered delivery and expiry are built on.
        let is_hidden = |name: &str| {
            computation.keeps_windows_in(name)
                || [crate::order::WAITING_ROWS, crate::state::EXPIRY].contains(&name)
        };
        let timers = computation.timers.iter().filter(|timer| !is_hidden(&timer.id));
        let timers = timers.map(|timer| EntryView {
            watches: self.parts.alloc_slice_copy(&implied_watches(computation, timer).unwrap_or_default()),
            wall_clock: timer.time_type != TimeType::Event,
            ..entry("timer_streams", &timer.id)
        });
        let visitors = computation.visitors.iter().map(|visitor| entry("key_visitor_streams", &visitor.id));
        let states = computation.states.iter().filter(|state| !is_hidden(&state.name));
        let states = states.map(|state| entry("external_state_managers", &state.name));
        let joiners = computation.joiners.iter().map(|joiner| entry("external_state_joiners", &joiner.name));
        let resources = computation.resources.iter().filter_map(|used| {
            Some(EntryView {
                name: &used.alias,
                class: class(context, used)?,
                ..entry("required_resource_ids", &used.id)
            })
        });

        let mut states = section("external_state_managers", states.collect());
        if computation.states.first().is_some_and(|state| state.path.is_none()) {
            states.span = computation.locate(&["parameters", "internal_states"]);
        }
        let key = |columns: Vec<&'a KeyColumn>| {
            self.table(
                &format!("the key of `{}`", computation.id),
                columns.into_iter().map(|key| &key.column),
                |path| computation.locate(&[&["group_by_schema"], path].concat()),
            )
        };
        let inputs_key = if computation.kind.is_source() { "source_streams" } else { "input_stream_ids" };
        ComputationView {
            id: &computation.id,
            kind: computation.kind,
            class_span: computation.locate(&["computation_class_name"]),
            dependencies_span: computation.locate(&["streams_dependency"]),
            merges: !computation.kind.is_swift() || computation.relaxed_batching,
            key: key(computation.key.columns.iter().collect()),
            plain_key: key(computation.key.columns.iter().filter(|key| key.expression.is_none()).collect()),
            inputs: section(inputs_key, inputs.chain(sources).collect()),
            outputs: section("output_stream_ids", outputs.collect()),
            timers: section("timer_streams", timers.collect()),
            visitors: section("key_visitor_streams", visitors.collect()),
            states,
            joiners: section("external_state_joiners", joiners.collect()),
            resources: section("required_resource_ids", resources.collect()),
        }
    }

    /// `locate` is asked for the empty path, and for each column's name.
    pub fn table<'a>(
        &'a self,
        title: &str,
        columns: impl ExactSizeIterator<Item = &'a Column>,
        locate: impl Fn(&[&str]) -> Span,
    ) -> TableView<'a> {
        let view = |column: &'a Column| ColumnView {
            name: &column.name,
            ty: self.types.ty(&column.ty),
            span: locate(&[&column.name]),
        };
        TableView {
            title: self.parts.alloc_str(title),
            span: locate(&[]),
            columns: self.parts.alloc_slice_fill_iter(columns.map(view)),
        }
    }

    /// The schema that the spec gives a stream, or the one stream that it is a copy of.
    fn schema<'a>(&'a self, context: ViewContext<'a>, stream: &'a str) -> Option<TableView<'a>> {
        let title = format!("stream `{stream}`");
        match context {
            ViewContext::Job { schemas, .. } => {
                Some(self.table(&title, schemas.get(stream)?.columns.iter(), |_| Span::default()))
            }
            ViewContext::Spec(spec) => {
                let [origin] = graph::origins(spec, stream)[..] else { return None };
                let locate =
                    |path: &[&str]| spec.locate(&[&["spec", "streams", origin, "schema"], path].concat());
                Some(self.table(&title, spec.schema(origin)?.columns.iter(), locate))
            }
        }
    }

    /// The reader's own keys, and the assigners that the rows have passed.
    fn reader_needs<'a>(
        &'a self,
        context: ViewContext<'a>,
        reader: &'a Computation,
        stream: &'a str,
    ) -> &'a [Need<'a>] {
        let ViewContext::Spec(spec) = context else { return &[] };
        let passed = graph::originals(spec, stream, |stream| spec.schema(stream).is_some());
        let sole_user = passed.iter().all(|&stream| {
            let is_copied = spec.producer(stream).is_some_and(|producer| producer.passthrough);
            is_copied && spec.schema(stream).is_none() && spec.consumers(stream).count() == 1
        });
        let times = passed.iter().filter_map(|stream| graph::time_demand(spec.producer(stream)?));
        self.needs(graph::key_demands(reader, stream).into_iter().chain(times), sole_user)
    }

    /// The keys and assigners that the rows will meet while they have the writer's columns.
    fn writer_needs<'a>(&'a self, context: ViewContext<'a>, stream: &'a str) -> &'a [Need<'a>] {
        let ViewContext::Spec(spec) = context else { return &[] };
        let is_retyped = |copy: &str| copy != stream && spec.schema(copy).is_some();
        let copies = graph::copies(spec, stream, is_retyped).into_iter().filter(|copy| !is_retyped(copy));
        self.needs(copies.flat_map(|copy| graph::demands(spec, copy)), true)
    }

    /// Keeps the first of those that ask the same, so that one wrong field gives one error.
    fn needs<'a>(&'a self, demands: impl IntoIterator<Item = Demand<'a>>, sole_user: bool) -> &'a [Need<'a>] {
        let mut distinct: Vec<Demand<'a>> = Vec::new();
        for demand in demands {
            if distinct.iter().all(|known| (known.column, known.purpose) != (demand.column, demand.purpose)) {
                distinct.push(demand);
            }
        }
        self.parts.alloc_slice_fill_iter(distinct.into_iter().map(|Demand { column, by, purpose, span }| {
            let purpose = match purpose {
                DemandPurpose::Key(ty) => NeedPurpose::Key(self.types.ty(ty)),
                DemandPurpose::EventTime(format) => NeedPurpose::EventTime(format),
            };
            Need { column, by, purpose, span, sole_user }
        }))
    }
}

/// How a computation gives event times to the rows that it emits.
fn time(producer: &Computation) -> TimeView<'_> {
    let (assigner, is_source) = (producer.assigner.as_ref(), producer.kind.is_source());
    TimeView {
        column: assigner.map(|assigner| assigner.column.as_str()),
        format: assigner.map_or(TimeFormat::Seconds, |assigner| assigner.format),
        needs_assigner: is_source && producer.passthrough,
        bound: is_source.then_some(producer.out_of_orderness_bound.as_micros() as u64),
        span: producer.locate(&["watermark_strategy", "event_timestamp_assigner", "column"]),
        bound_span: producer.locate(&["watermark_strategy", "watermark_generator", "out_of_orderness_bound"]),
    }
}

/// What an event-time timer stream watches, if that is left to the default. Once it depends on itself, a cluster would
/// have it wait for its own watermark too, unless the spec spells these out.
pub(super) fn implied_watches<'a>(computation: &Computation, timer: &'a TimerStream) -> Option<Vec<&'a str>> {
    let has = |key| computation.node.at(&["timer_streams", &timer.id, key]).is_some();
    let is_implied = timer.time_type == TimeType::Event && !has("streams") && !has("streams_with_delays");
    is_implied.then(|| timer.watches.iter().map(|(stream, _)| stream.as_str()).collect())
}

/// `None` for a resource that the app does not build; otherwise its class, if that is known.
fn class<'a>(context: ViewContext<'a>, used: &ResourceRef) -> Option<Option<&'a str>> {
    match context {
        ViewContext::Spec(spec) => {
            spec.resource(&used.id).filter(|it| it.is_companion()).map(|it| it.companion_class())
        }
        ViewContext::Job { resource_classes, .. } => match resource_classes.get(&used.id) {
            Some(class) => Some(Some(class)),
            None => (resource_classes.is_empty() && used.alias != "CompanionManager").then_some(None),
        },
    }
}
