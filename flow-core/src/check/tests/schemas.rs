use super::ParamKind::{Message, Output, Record};
use super::*;

fn reads(computation: &'static str, stream: &'static str, columns: &'static str) -> HandlerInfo<'static> {
    let type_name = computation.to_uppercase().leak();
    handler(computation, computation, &[named(param(Message, row(type_name, columns)), &[stream])])
}

fn writes(computation: &'static str, input: &'static str, columns: &'static str) -> HandlerInfo<'static> {
    let output = param(Output, row("Out", columns));
    handler(computation, input, &[named(param(Message, None), &[input]), output])
}

fn assigner(more: &str) -> String {
    format!("watermark_strategy = {{event_timestamp_assigner = {{column = at; {more}}}}}")
}

#[test]
fn a_source_gets_the_columns_of_its_readers_keys_and_assigner() {
    let spec = spec(
        &[reader("hit", &assigner("")), transform("a", "hit", "", ""), transform("b", "hit", "", "")],
        "",
    );
    let linked = linked(
        &spec,
        &[reads("a", "hit", "x:int64= y:text z:bool="), reads("b", "hit", "y:?string x:int64")],
    );
    assert_eq!(columns(&linked.schemas["hit"]), "x:int64 y:?text z:bool= id:?string at:time");
    assert_eq!(linked.sources["read_hit"], linked.schemas["hit"]);
}

#[test]
fn a_declared_schema_is_kept_and_gains_marks() {
    let declared = "streams = {hit = {schema = [{name = at; type = uint64}; {name = raw; type = string};
        {name = id; type = string}]}}";
    let spec = spec(&[reader("hit", ""), transform("a", "hit", "", "")], declared);
    let linked = linked(&spec, &[reads("a", "hit", "id:text at:time absent:bool=")]);
    assert_eq!(columns(&linked.schemas["hit"]), "at:?time raw:?string id:?text");
    assert_eq!(linked.filled(&spec), spec.document);
}

#[test]
fn a_stream_that_nothing_describes_has_what_the_input_has() {
    let spec = spec(
        &[reader("hit", ""), passthrough("copy", "hit", "copied"), transform("a", "copied", "", "")],
        "",
    );
    let linked = linked(&spec, &[handler("a", "a", &[param(Message, None)])]);
    assert!(linked.schemas.is_empty() && linked.sources.is_empty());
}

#[test]
fn columns_and_marks_travel_through_passthroughs() {
    let stages = [
        reader("hit", ""),
        passthrough("first", "hit", "copied"),
        passthrough("aside", "hit", "unread"),
        transform("a", "copied", "out", ""),
        passthrough("last", "out", "result"),
    ];
    let spec = spec(&stages, "streams = {result = {schema = [{name = note; type = string}]}}");
    let input = named(param(Message, row("In", "url:text")), &["copied"]);
    let linked =
        linked(&spec, &[handler("a", "a", &[input, param(Output, row("Out", "note:text id:string"))])]);
    for stream in ["hit", "copied", "unread"] {
        assert_eq!(columns(&linked.schemas[stream]), "url:text id:?string");
    }
    assert_eq!(columns(&linked.schemas["out"]), "note:text id:string");
    assert_eq!(columns(&linked.schemas["result"]), "note:?text");
}

#[test]
fn a_passthrough_of_several_streams_has_the_columns_of_all() {
    let declared = |stream, column| {
        format!(
            "{stream} = {{schema = [{{name = id; type_v3 = string}}; {{name = {column}; type_v3 = bool}}]}};"
        )
    };
    let stages =
        [reader("a", ""), reader("b", ""), passthrough("both", "a; b", "all"), transform("c", "all", "", "")];
    let spec = spec(&stages, &format!("streams = {{{} {}}}", declared("a", "x"), declared("b", "y")));
    assert_eq!(
        columns(&linked(&spec, &[reads("c", "all", "y:?bool")]).schemas["all"]),
        "id:string x:?bool y:?bool"
    );
    assert_refused(&spec, &[reads("c", "all", "y:int8")], &[&["`y` of `C` is int8", "is bool"]]);
}

#[test]
fn readers_that_disagree_are_one_error_that_names_both() {
    let spec = spec(&[reader("hit", ""), transform("a", "hit", "", ""), transform("b", "hit", "", "")], "");
    let handlers = [reads("a", "hit", "size:int64"), reads("b", "hit", "size:uint64")];
    assert_refused(
        &spec,
        &handlers,
        &[&["`size` of `B` is uint64", "stream `hit` is int64", "from `A` in `a`"]],
    );
}

#[test]
fn a_reader_must_fit_the_type_that_is_emitted() {
    let spec =
        spec(&[reader("hit", ""), transform("a", "hit", "out", ""), transform("b", "out", "", "")], "");
    let writer = writes("a", "hit", "id:text total:uint64 note:?utf8=");
    let schemas = linked(&spec, &[writer, reads("b", "out", "note:utf8 extra:bool=")]).schemas;
    assert_eq!(columns(&schemas["out"]), "id:text total:uint64 note:?utf8");
    let expected = ["no column `totl`", "did you mean `total`?", "from `Out` in `hit`"];
    assert_refused(&spec, &[writer, reads("b", "out", "totl:uint64")], &[&expected]);
}

#[test]
fn writers_may_differ_only_in_nullable_columns() {
    let spec = spec(&[reader("x", ""), reader("y", ""), transform("a", "x; y", "out", "")], "");
    let pair = |other| [writes("a", "x", "id:text raw:text n:int64"), writes("a", "y", other)];
    let schemas = linked(&spec, &pair("n:?int64 raw:string id:text more:?bool")).schemas;
    assert_eq!(columns(&schemas["out"]), "id:text raw:string n:?int64 more:?bool");
    assert_refused(&spec, &pair("id:text raw:text"), &[&["no field for the required column `n`"]]);
}

#[test]
fn an_output_has_what_keys_and_assigners_downstream_need() {
    let timed =
        keyed("timed", "TSwiftPassthroughComputation", "out", "copied", &assigner("format = milli_seconds"));
    let spec = spec(&[reader("hit", ""), transform("a", "hit", "out", ""), timed], "");
    linked(&spec, &[writes("a", "hit", "id:text at:int64")]);
    assert_refused(&spec, &[writes("a", "hit", "n:int64")], &[&["no field `id`"], &["no field `at`"]]);
    assert_refused(&spec, &[writes("a", "hit", "id:text at:time")], &[&["a `UnixTime`", "`milli_seconds`"]]);
}

#[test]
fn keys_that_disagree_about_a_column_that_no_type_has_are_refused() {
    let other = transform("b", "hit", "", "").replace("type = string", "type = int64");
    let spec = spec(&[reader("hit", ""), transform("a", "hit", "", ""), other], "");
    assert_refused(
        &spec,
        &[reads("a", "hit", "x:bool"), reads("b", "hit", "x:bool")],
        &[&["key column `id`", "int64"]],
    );
}

#[test]
fn a_required_key_makes_a_readers_column_required() {
    let required = transform("a", "hit", "", "").replace("type = string", "type_v3 = string");
    let linked = linked(&spec(&[reader("hit", ""), required], ""), &[reads("a", "hit", "id:?text=")]);
    assert_eq!(columns(&linked.schemas["hit"]), "id:text");
}

#[test]
fn an_exact_reader_sets_the_order_and_admits_no_other_column() {
    let spec = spec(&[reader("hit", ""), transform("a", "hit", "", ""), transform("b", "hit", "", "")], "");
    let exact = Box::leak(Box::new(RowInfo { exact: true, ..*row("Hit", "id:text n:int64") }));
    let exact = handler("b", "b", &[param(Message, &*exact)]);
    assert_eq!(
        columns(&linked(&spec, &[reads("a", "hit", "n:int64"), exact]).schemas["hit"]),
        "id:text n:int64"
    );
    assert_refused(
        &spec,
        &[reads("a", "hit", "more:bool"), exact],
        &[&["`Hit` has no field for column `more`"]],
    );
}

#[test]
fn a_source_handler_reads_the_columns_of_its_record() {
    let source = reader("out", "")
        .replace("Passthrough", "")
        .replace("SourceComputation", "SourceCompanionComputation");
    let output = param(Output, row("Out", "id:text"));
    let sources = |record| {
        linked(&spec(std::slice::from_ref(&source), ""), &[handler("read_out", "f", &[record, output])])
            .sources
    };
    assert_eq!(columns(&sources(param(Record, row("Raw", "data:string")))["read_out"]), "data:string");
    assert!(sources(param(Record, None)).is_empty());
}

#[test]
fn the_filled_spec_is_valid_and_links_to_the_same_schemas() {
    let spec = spec(&[reader("hit", &assigner("")), transform("a", "hit", "out", "")], "");
    let params =
        [param(Message, row("Hit", "id:text at:time")), param(Output, row("Out", "z:?utf8 a:double"))];
    let handlers = [handler("a", "a", &params)];
    let first = linked(&spec, &handlers);
    let (filled, diagnostics) =
        Spec::parse(&SpecSource::new("filled", crate::yson::to_pretty(&first.filled(&spec))));
    let filled = filled.unwrap_or_else(|| panic!("{diagnostics}"));
    assert_eq!(columns(filled.schema("out").unwrap()), "z:?utf8 a:double");
    assert_eq!(linked(&filled, &handlers).schemas, first.schemas);
}
