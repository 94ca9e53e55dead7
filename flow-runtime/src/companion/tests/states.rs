//! Internal, external and joined state.

use super::batches::{Out, Text};
use super::*;
use crate::prelude::*;

#[derive(FlowRow, Default)]
struct Tally {
    count: u64,
    last: Option<String>,
    #[flow(default)]
    weight: i32,
}

#[computation(id = "tally", spec = false)]
fn tally(row: Message<Text>, mut tally: State<Tally>) {
    match row.text {
        "read" if tally.get().is_some() => {}
        "clear" => tally.clear(),
        text => {
            let tally = tally.get_or_default();
            (tally.count, tally.last) = (tally.count.wrapping_add(1), Some(text.to_owned()));
        }
    }
}

pub(super) fn internal(values: &[(&str, Vec<u8>)]) -> (Handlers, pb::Request) {
    let spec = format!("{TRANSFORM} input_stream_ids = [a]; parameters = {{internal_states = [tally]}}");
    let mut request = request("tally", &spec, &[("a", "text: utf8")]);
    request.internal_states.push(state("tally", None, values));
    let messages = [
        ("x", "p"),
        ("y", "q"),
        ("x", "r"),
        ("same", "read"),
        ("gone", "clear"),
        ("new", "s"),
        ("brief", "t"),
        ("brief", "clear"),
    ];
    (
        Handlers::new().with(tally),
        messages.into_iter().fold(request, |all, (word, text)| all.message(0, word, text)),
    )
}

#[test]
fn internal_state_is_a_yson_map_and_only_changes_go_back() {
    let (handlers, request) = internal(&[
        ("x", b"{count=5;word=x}".into()),
        ("y", pb::binary("{weight=-3;last=#;count=1u}")),
        ("same", b"{count=1}".into()),
        ("gone", b"{count=1}".into()),
        ("elsewhere", b"never read".into()),
    ]);
    let expected = [
        "tally[x] = {count=7u;last=r;weight=0}",
        "tally[y] = {count=2u;last=q;weight=-3}",
        "tally[gone] = reset",
        "tally[new] = {count=1u;last=s;weight=0}",
    ];
    assert_eq!(run(handlers, &request).unwrap(), expected);
}

#[test]
fn an_internal_state_that_does_not_fit_is_never_taken_for_none() {
    for (value, reason) in
        [("{count=-1}", "`count`"), ("{last=p}", "`count`"), ("[1]", "a map"), ("\x08\x01", "not YSON")]
    {
        let (handlers, request) = internal(&[("x", value.into())]);
        assert_fails(run(handlers, &request), &["state `tally`", reason]);
    }
}

#[derive(FlowRow, Default)]
#[flow(state = "/total")]
struct Total {
    sum: u64,
    note: Option<String>,
}

#[computation(id = "total", spec = false)]
fn total(row: Message<Text>, mut total: State<Total>) {
    match row.text {
        "clear" => total.clear(),
        text => {
            total.get_or_default().sum = total.get().map_or(0, |it| it.sum).wrapping_add(text.len() as u64)
        }
    }
}

pub(super) fn external(columns: &str, values: &[(&str, &str)]) -> (Handlers, pb::Request) {
    let spec = format!("{TRANSFORM} input_stream_ids = [a]; external_state_managers = {{\"/total\" = {{}}}}");
    let mut request = request("total", &spec, &[("a", "text: utf8")]);
    let values: Vec<_> = values.iter().map(|&(word, values)| (word, pb::row(values))).collect();
    request.external_states.push(state("/total", Some(columns), &values));
    (
        Handlers::new().with(total),
        request.message(0, "x", "pq").message(0, "new", "r").message(0, "gone", "clear"),
    )
}

#[test]
fn external_state_goes_by_name_and_keeps_the_columns_of_others() {
    let values = [("x", "n; {any = [1]}; 5u"), ("new", "#; #; #"), ("gone", "#; #; 1u")];
    let (handlers, request) = external("note: utf8, other: any, sum: uint64", &values);
    let expected = ["/total[x] = n {any=[1]} 7u", "/total[new] = # # 1u", "/total[gone] = reset"];
    assert_eq!(run(handlers, &request).unwrap(), expected);
}

#[test]
fn a_table_that_cannot_hold_the_state_is_an_error() {
    let outcome = |columns, values: &[_], edit: fn(&mut pb::Request)| {
        let (handlers, mut request) = external(columns, values);
        edit(&mut request);
        run(handlers, &request)
    };
    const FITTING: &str = "note: utf8, sum: uint64";
    assert_fails(outcome("sum: uint64", &[], |_| {}), &["`/total` has no column `note`"]);
    assert_fails(outcome("note: utf8, sum: boolean", &[], |_| {}), &["`/total`", "column `sum`"]);
    assert_fails(outcome(FITTING, &[("x", "n; #")], |_| {}), &["`/total`", "column `sum`", "null"]);
    assert_fails(outcome(FITTING, &[], |it| it.external_states.clear()), &["no rows of `/total`"]);
    assert_fails(outcome(FITTING, &[], |it| it.external_states[0].format = Some(1)), &["not kept as rows"]);
}

#[derive(FlowRow)]
#[flow(state = "/labels")]
struct Label<'a> {
    hash: u64,
    label: &'a str,
}

#[computation(id = "label", spec = false)]
fn label(#[flow(stream = "a", stream = "b")] _: Message<AnyRow>, found: Lookup<Label>, mut out: Output<Out>) {
    out.emit(Out { text: &found.get().map_or("none".to_owned(), |it| format!("{}{}", it.label, it.hash)) });
}

pub(super) fn joined(join_on: &str) -> (Handlers, pb::Request) {
    let spec = format!(
        "{TRANSFORM} input_stream_ids = [a; b]; output_stream_ids = [out];
         external_state_joiners = {{\"/labels\" = {{join_on = {{{join_on}}}}}}}"
    );
    let mut request = request("label", &spec, &[("a", "text: utf8"), ("b", ""), ("out", "text: utf8")]);
    let items = [("empty", pb::row("#; #")), ("x", pb::row("1; ex")), ("y", pb::row("2; why"))];
    request.joined_states.push(state("/labels", Some("age: int64, label: utf8"), &items));
    let request = request.message(0, "x", "y").message(1, "x", "").message(0, "x", "empty");
    (Handlers::new().with(label), request.message(0, "empty", "unknown").message(0, "unknown", "x"))
}

pub(super) const OVERRIDE: &str = r#"key_provider_streams = [a]; key_schema_override = [
    {name = hash; type = uint64; required = %true; expression = "bigb_hash(text)"}; {name = text; type = utf8}]"#;

#[test]
fn a_joined_table_is_looked_up_by_the_key_or_by_columns_of_the_row() {
    let labels = |join_on| {
        let (handlers, request) = joined(join_on);
        Ok(run(handlers, &request)?.iter().map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect())
    };
    assert_eq!(labels("").unwrap(), ["ex7", "ex7", "ex7", "none", "none"]);
    assert_eq!(labels(OVERRIDE).unwrap(), ["why7", "none", "none", "none", "ex7"]);
    assert_fails(
        labels(OVERRIDE.split_once(';').unwrap().1),
        &["`/labels` is looked up by `text`, which `b` lacks"],
    );
}
