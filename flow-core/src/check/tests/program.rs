use std::collections::BTreeMap;

use super::ParamKind::{Batch, Epoch, Lookup, Message, Output, Resource, State, Timer, Timers, Visit};
use super::*;

fn join(more: &str) -> Spec {
    spec(&[reader("hit", ""), reader("action", ""), transform("join", "hit; action", "joined", more)], "")
}

fn on(stream: &'static str, more: &[ParamInfo<'static>]) -> HandlerInfo<'static> {
    let first = named(param(Message, row("Keyed", "id:text")), &[stream]);
    handler("join", format!("on_{stream}").leak(), &[&[first], more].concat())
}

#[test]
fn parameters_stand_for_what_their_types_and_overrides_name() {
    let spec = join("timer_streams = {soon = {}; later = {}}; parameters = {internal_states = [a; b]}");
    let in_b = Box::leak(Box::new(RowInfo { state: Some("b"), ..*row("Count", "n:uint64") }));
    let handlers = [
        handler(
            "join",
            "on_any",
            &[param(Message, None), named(param(Timers, None), &["later"]), param(Epoch, None)],
        ),
        handler(
            "join",
            "on_timer",
            &[
                param(Timer, row("Key", "hash:uint64 id:text")),
                param(State, &*in_b),
                named(param(State, &*in_b), &["a"]),
                param(Output, row("Joined", "id:text")),
            ],
        ),
    ];
    let names = linked(&spec, &handlers).names;
    assert_eq!(names[0], [vec!["hit", "action"], vec!["later"], vec![]]);
    assert_eq!(names[1], [vec!["soon", "later"], vec!["b"], vec!["a"], vec!["joined"]]);
}

#[test]
fn a_computation_without_handlers_lists_the_ids_that_have_some() {
    let spec =
        spec(&[reader("hit", ""), transform("join", "hit", "", ""), transform("count", "hit", "", "")], "");
    let expected = ["computation `count` has no handler", "handlers for `join`", "library crate"];
    assert_refused(&spec, &[on("hit", &[])], &[&expected]);
}

#[test]
fn whatever_can_call_a_computation_needs_a_handler() {
    let spec = join("timer_streams = {used = {}; idle = {}}; key_visitor_streams = {sweep = {}}");
    let setter = on("hit", &[named(param(Timers, None), &["used"])]);
    assert_refused(
        &spec,
        &[setter],
        &[&["input stream `action`"], &["timer stream `used`"], &["key visitor `sweep`"]],
    );
    let on_timer = handler("join", "on_timer", &[named(param(Timer, None), &["used"])]);
    linked(&spec, &[setter, on("action", &[]), on_timer, handler("join", "on_visit", &[param(Visit, None)])]);
}

#[test]
fn an_unknown_id_lists_the_known_ones() {
    let stray = HandlerInfo { computation: "aggregate", ..on("hit", &[]) };
    let expected = ["no computation `aggregate`", "`on_hit` (src/main.rs:7)", "`join`"];
    assert_refused(&join(""), &[on("hit", &[]), on("action", &[]), stray], &[&expected]);
}

#[test]
fn a_misspelled_name_is_not_also_a_missing_handler() {
    let misspelled = |handler| HandlerInfo { computation: "jion", ..handler };
    let handlers = [misspelled(on("hit", &[])), misspelled(on("action", &[]))];
    assert_refused(&join(""), &handlers, &[&["did you mean `join`?", "`on_hit`", "`on_action`"]]);
    assert_refused(&join(""), &[on("hits", &[]), on("action", &[])], &[&["did you mean `hit`?"]]);
}

#[test]
fn a_stream_has_one_handler() {
    let again = handler("join", "on_batch", &[param(Batch, row("Hit", "id:text"))]);
    let expected = ["stream `hit` has 2 handlers", "`on_hit`", "`on_batch`"];
    assert_refused(&join(""), &[on("hit", &[]), on("action", &[]), again], &[&expected]);
}

#[test]
fn a_state_has_one_type() {
    let spec = join("parameters = {internal_states = [seen]}");
    let with = |stream, row| on(stream, &[param(State, row)]);
    for other in [row("Other", "n:uint64"), row("Count", "n:int64")] {
        let handlers = [with("hit", row("Count", "n:uint64")), with("action", other)];
        assert_refused(
            &spec,
            &handlers,
            &[&["state `seen` of `join` has more than one Rust type", "`on_action`"]],
        );
    }
    linked(&spec, &[with("hit", row("Seen", "")), with("action", row("Seen", ""))]);
}

#[test]
fn a_mistake_that_handlers_share_is_one_error() {
    let state = [named(param(State, row("Count", "")), &["count"])];
    let expected = ["`count` is not a state of `join`", "`on_hit`", "`on_action`"];
    assert_refused(&join(""), &[on("hit", &state), on("action", &state)], &[&expected]);
}

#[test]
fn independent_mistakes_come_together() {
    let hit = handler("join", "on_hit", &[param(Message, row("Hit", "id:utf8")), param(Timers, None)]);
    let stray = HandlerInfo { computation: "read_hit", ..hit };
    let expected: [&[&str]; 4] = [
        &["field `id` of `Hit` is utf8", "column_type = \"string\""],
        &["needs a timer stream"],
        &["input stream `action` of `join` has no handler"],
        &["`read_hit` is a built-in passthrough"],
    ];
    assert_refused(&join(""), &[hit, stray], &expected);
}

#[test]
fn a_lookup_must_fit_the_state_that_writes_its_table() {
    let table = "{\"/names\" = {parameters = {path = \"//names\"}}}";
    let load = transform("load", "hit", "", &format!("external_state_managers = {table}"));
    let spec = spec(
        &[
            reader("hit", ""),
            load,
            transform("join", "hit", "", &format!("external_state_joiners = {table}")),
        ],
        "",
    );
    let writer = HandlerInfo { computation: "load", ..on("hit", &[param(State, row("Name", "name:utf8"))]) };
    let lookup = |columns| [writer, on("hit", &[param(Lookup, row("Found", columns))])];
    linked(&spec, &lookup("id:text name:?utf8"));
    assert_refused(&spec, &lookup("name:int64"), &[&["is int64", "is utf8", "state `/names` of `load`"]]);
}

#[test]
fn a_resource_is_found_by_class_or_alias_embedded_and_in_a_job() {
    let resource = |id, class| {
        format!(
            "{id} = {{resource_class_name = TCompanionResource; parameters = {{companion_resource_class = {class}}}}};"
        )
    };
    let required = "required_resource_ids = {CompanionManager = {}; geo = {alias = places}; words = {}}";
    let manager = "CompanionManager = {resource_class_name = TCompanionManager}";
    let resources =
        format!("resources = {{{} {} {manager}}}", resource("geo", "Geo"), resource("words", "Words"));
    let spec = spec(&[reader("hit", ""), transform("join", "hit", "", required)], &resources);
    let any = param(Resource, None);
    let geo = ParamInfo { ty: ParamType { resource_class: Some("Geo"), ..any.ty }, ..any };

    let handlers = [on("hit", &[geo, named(any, &["words"])])];
    let names = linked(&spec, &handlers).names;
    assert_eq!(names[0][1..], [["places"], ["words"]]);
    let classes = [("geo", "Geo"), ("words", "Words")].map(|(id, class)| (id.to_owned(), class.to_owned()));
    let job = spec.computation("join").unwrap();
    assert_eq!(link_computation(job, &BTreeMap::new(), &handlers, &classes.into()).unwrap(), names);

    assert_refused(&spec, &[on("hit", &[any])], &[&["several resources", "`places` and `words`"]]);
    assert_refused(&spec, &[on("hit", &[named(geo, &["words"])])], &[&["has the class `Words`"]]);
}

#[test]
fn a_job_is_checked_against_the_schemas_of_the_worker() {
    let spec = join("");
    let schemas = BTreeMap::from([("hit".to_owned(), row("Hit", "id:?string size:int64").schema())]);
    let link = |columns| {
        let handlers = [handler("join", "on_hit", &[param(Message, row("Hit", columns))]), on("action", &[])];
        link_computation(spec.computation("join").unwrap(), &schemas, &handlers, &BTreeMap::new())
    };
    assert_eq!(link("size:int64 id:text").unwrap(), [[["hit"]], [["action"]]]);
    assert_errors(
        &link("size:uint64").unwrap_err(),
        &[&["`size` of `Hit` is uint64", "stream `hit` is int64"]],
    );
}
