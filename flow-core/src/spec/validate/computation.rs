//! Rules about one computation's class, streams, key and timers.

use std::collections::HashMap;

use super::rules::ComputationRules;
use crate::schema::ColumnType;
use crate::spec::{Computation, Diagnostic, EXTENSIONS, KeySchema, Kind};
use crate::yson::{Node, Value};

impl ComputationRules<'_> {
    /// Whether something other than an empty list or map is written at `path`.
    fn has(&self, path: &[&str]) -> bool {
        self.computation.node.at(path).is_some_and(|node| match &node.value {
            Value::List(items) => !items.is_empty(),
            Value::Map(map) => !map.is_empty(),
            _ => true,
        })
    }

    fn flag(&self, path: &[&str]) -> bool {
        self.computation.node.at(path).and_then(Node::as_bool) == Some(true)
    }

    pub(super) fn class(&mut self) {
        const GENERATOR: &[&str] = &["watermark_strategy", "watermark_generator"];
        const ALIGNMENT: &[&str] = &["watermark_strategy", "watermark_alignment"];
        const READ_DELAYS: &[&str] = &["watermark_strategy", "watermark_alignment", "read_delays"];
        let computation = self.computation;
        let (id, noun) = (&computation.id, computation.kind.noun());
        let mut refused: Vec<&[&str]> = match computation.kind {
            Kind::Transform if computation.passthrough => {
                vec![&["source_streams"], &["timer_streams"], &["key_visitor_streams"], ALIGNMENT, GENERATOR]
            }
            Kind::Transform => vec![&["source_streams"], ALIGNMENT, GENERATOR],
            Kind::SwiftMap => vec![&["source_streams"], &["sinks"], READ_DELAYS, GENERATOR],
            Kind::SwiftSource | Kind::TransformSource => vec![
                &["input_stream_ids"],
                &["timer_streams"],
                &["key_visitor_streams"],
                &["external_state_managers"],
            ],
        };
        if computation.kind == Kind::TransformSource {
            refused.push(&["group_by_schema"]);
        }
        // These two are switched on even by an empty map.
        let is_switch = |path: &[&str]| path == GENERATOR || path == ALIGNMENT;
        refused.retain(|path| self.has(path) || (is_switch(path) && computation.node.at(path).is_some()));
        let passthrough = if computation.passthrough { "passthrough " } else { "" };
        for path in &refused {
            let message =
                format!("`{id}` is a {passthrough}{noun}, which cannot have `{}`", path[path.len() - 1]);
            self.refuse(path, message, "remove it, or change `computation_class_name`");
        }

        let reads = !computation.inputs.is_empty()
            || (computation.kind == Kind::Transform && !computation.visitors.is_empty());
        if computation.kind.is_source() && computation.sources.len() != 1 && refused.is_empty() {
            let message = format!(
                "`{id}` is a {noun}, which reads exactly one source, not {}",
                computation.sources.len()
            );
            self.refuse(
                &["source_streams"],
                message,
                "give each source a computation with one entry in `source_streams`",
            );
        } else if !computation.kind.is_source() && !reads && refused.is_empty() {
            self.refuse(
                &["input_stream_ids"],
                format!("`{id}` reads nothing"),
                "list a stream in `input_stream_ids`",
            );
        }
        let fewest_outputs = usize::from(!computation.kind.is_source());
        if computation.passthrough && !(fewest_outputs..=1).contains(&computation.outputs.len()) {
            let message =
                format!("`{id}` is a passthrough, which has one output, not {}", computation.outputs.len());
            self.refuse(&["output_stream_ids"], message, "list one; any number of computations can read it");
        }
        if computation.native && !self.has(&["processing_function"]) && !self.has(&["process_function_graph"])
        {
            let help =
                format!("for handlers in Rust the class is \"{}\"", computation.kind.companion_class());
            self.refuse(
                &["computation_class_name"],
                format!("the class of `{id}` needs a `processing_function`"),
                &help,
            );
        }
        self.connector_classes();
    }

    fn connector_classes(&mut self) {
        let Computation { sources, sinks, .. } = self.computation;
        let sources =
            sources.iter().map(|it| ("source_streams", "source", &it.id, &it.class, "TQueueSource"));
        let sinks = sinks.iter().map(|it| ("sinks", "sink", &it.id, &it.class, "TAsyncQueueSink"));
        for (section, what, id, class, usual) in sources.chain(sinks) {
            if class.is_empty() {
                let help = format!("add `{what}_class_name = \"NYT::NFlow::{usual}\"`, or another class");
                self.refuse(&[section, id], format!("{what} `{id}` has no class"), &help);
            }
        }
    }

    pub(super) fn local_streams(&mut self) {
        let computation = self.computation;
        let mut sections = HashMap::new();
        for (section, id) in computation.local_streams() {
            if let Some(first) = sections.insert(id, section) {
                let message = format!("`{id}` is in both `{first}` and `{section}` of `{}`", computation.id);
                self.refuse(&[section, id], message, "each stream of a computation needs its own id");
            }
            let is_private = matches!(section, "timer_streams" | "key_visitor_streams");
            if is_private && self.spec.document.at(&["spec", "streams", id]).is_some() {
                let message =
                    format!("`{id}` is in `{section}` of `{}`, so `streams` cannot list it", computation.id);
                self.refuse(&[section, id], message, "remove it from `streams`, or rename one of the two");
            }
        }
        let outputs: Vec<_> = computation.outputs.iter().map(String::as_str).collect();
        for sink in &computation.sinks {
            for input in &sink.inputs {
                self.expect_among(&["sinks", &sink.id, "input_stream_ids"], input, "an output", &outputs);
            }
        }

        let all: Vec<_> = computation.local_streams().map(|(_, id)| id).collect();
        let is_produced =
            |id: &&str| !matches!(sections.get(id), Some(&("input_stream_ids" | "source_streams")));
        let produced: Vec<_> = all.iter().copied().filter(is_produced).collect();
        for (stream, parents) in &computation.dependencies {
            self.expect_among(&["streams_dependency"], stream, "an output or a timer stream", &produced);
            for parent in parents {
                self.expect_among(&["streams_dependency", stream], parent, "a stream", &all);
                if sections.get(stream.as_str()) == Some(&"timer_streams")
                    && outputs.contains(&parent.as_str())
                    && !computation.inputs.contains(parent)
                {
                    let message = format!("timer stream `{stream}` cannot depend on the output `{parent}`");
                    self.refuse(
                        &["streams_dependency", stream, parent],
                        message,
                        "list inputs and timer streams",
                    );
                }
            }
        }
        let global: Vec<_> = self.spec.streams.iter().map(|stream| stream.id.as_str()).collect();
        for (stream, _) in
            computation.read_delays.iter().filter(|(stream, _)| !global.contains(&stream.as_str()))
        {
            let error = Diagnostic::error(format!("there is no stream `{stream}`"))
                .suggest(stream, global.iter().copied());
            self.report(&["watermark_strategy", "watermark_alignment", "read_delays", stream], error);
        }
    }

    pub(super) fn key(&mut self) {
        const EXAMPLE: &str =
            "{name = \"hash\"; expression = \"farm_hash(id)\"; type = \"uint64\"; required = %true}";
        let computation = self.computation;
        self.key_columns(&["group_by_schema"], &computation.key);
        self.extensions();
        if computation.kind.is_source() || !computation.sources.is_empty() {
            return;
        }
        let Some(first) = computation.key.columns.first() else {
            let help = format!(
                "add `group_by_schema = [{EXAMPLE}; {{name = \"id\"; type = \"string\"}}]` with your own column for `id`"
            );
            return self.refuse(&["group_by_schema"], format!("`{}` has no key", computation.id), &help);
        };
        let name = &first.column.name;
        if first.column.ty != ColumnType::Uint64
            && first.expression.is_none()
            && !self.flag(&["experimental_enable_non_uint_key"])
        {
            let message = format!(
                "the first key column must be a required uint64, and `{name}` is {}",
                first.column.ty
            );
            let help = format!("put `{}` before it", EXAMPLE.replace("(id)", &format!("({name})")));
            self.refuse(&["group_by_schema", name], message, &help);
        }
    }

    fn extensions(&mut self) {
        let computation = self.computation;
        let (id, plain) = (&computation.id, computation.key.plain().columns.len());
        let inputs: Vec<_> = computation.inputs.iter().map(String::as_str).collect();
        let path = ["parameters", EXTENSIONS, "key_fields"];
        for (stream, fields) in &computation.key_fields {
            self.expect_among(&path, stream, "an input", &inputs);
            if fields.len() != plain {
                let message = format!("the key of `{id}` has {plain} plain columns, not {}", fields.len());
                self.refuse(&[&path[..], &[stream]].concat(), message, "list one field for each, in order");
            }
        }
        if computation.is_map
            && (plain > 0 || !computation.states.is_empty() || !computation.timers.is_empty())
        {
            let message = format!("`{id}` has a key, state or timers, so it is not a stateless map");
            self.refuse(&["parameters", EXTENSIONS, "is_map"], message, "remove `is_map`");
        }
    }

    pub(super) fn key_columns(&mut self, path: &[&str], key: &KeySchema) {
        for key_column in &key.columns {
            let (name, ty) = (&key_column.column.name, &key_column.column.ty);
            let path = [path, &[name]].concat();
            if key_column.expression.is_some() && *ty != ColumnType::Uint64 {
                let message = format!("the computed column `{name}` must be a required uint64, not {ty}");
                self.refuse(&path, message, "write `type = \"uint64\"; required = %true`");
            } else if matches!(ty.required(), ColumnType::Double | ColumnType::Float) {
                self.refuse(
                    &path,
                    format!("the key column `{name}` cannot be floating-point"),
                    "group by an integer or a string",
                );
            }
            if let Some(fault) = key_column.expression.as_ref().and_then(|expression| expression.mistake(key))
            {
                self.report(&[&path[..], &["expression"]].concat(), fault);
            }
        }
    }

    pub(super) fn timers(&mut self) {
        let computation = self.computation;
        let local = computation.local_streams().map(|(_, id)| id);
        let watchable: Vec<_> =
            local.chain(self.spec.streams.iter().map(|stream| stream.id.as_str())).collect();
        for timer in &computation.timers {
            let id = timer.id.as_str();
            let explicit = ["streams_with_delays", "streams"]
                .into_iter()
                .find(|key| self.has(&["timer_streams", id, key]));
            for (key, (stream, _)) in explicit.into_iter().cycle().zip(&timer.watches) {
                if !watchable.contains(&stream.as_str()) {
                    let inputs: Vec<_> = computation.inputs.iter().map(String::as_str).collect();
                    self.expect_among(&["timer_streams", id, key], stream, "a stream", &inputs);
                }
            }
            if self.flag(&["timer_streams", id, "swift"])
                && (timer.deduplicate || computation.kind == Kind::SwiftMap)
            {
                let help = "it needs a transform and `deduplicate_equal_timestamps = %false`";
                self.refuse(
                    &["timer_streams", id, "swift"],
                    format!("timer stream `{id}` cannot be `swift`"),
                    help,
                );
            }
            if computation.may_derive(id, id) && !self.flag(&["allow_timer_self_dependency"]) {
                let help = format!("add `allow_timer_self_dependency = %true;` to `{}`", computation.id);
                self.refuse(
                    &["streams_dependency", id, id],
                    format!("timer stream `{id}` depends on itself"),
                    &help,
                );
            }
        }
    }

    pub(super) fn resources(&mut self) {
        let mut aliases = HashMap::new();
        for required in &self.computation.resources {
            let path = ["required_resource_ids", &required.id];
            if let Some(error) = super::graph::undeclared_resource(self.spec, &required.id) {
                self.report(&path, error);
            }
            if let Some(other) = aliases.insert(&required.alias, &required.id) {
                let message = format!("`{other}` and `{}` are both called `{}`", required.id, required.alias);
                self.refuse(&path, message, "give one another `alias`");
            }
        }
    }
}
