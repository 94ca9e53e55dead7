//! What handlers are given besides rows.

use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::Deserialize;

use super::*;

#[test]
fn parameters_come_from_both_specs() {
    #[derive(Deserialize)]
    struct Settings {
        wait: Duration,
    }
    #[computation(id = "main", spec = false)]
    fn tell(
        _: Message<Event>,
        mut out: Output<Note>,
        dynamic: DynamicParams<Settings>,
        fixed: Params<Settings>,
    ) {
        out.emit(note(format_args!("{:?} {:?}", fixed.wait, dynamic.wait)));
    }
    let computations = [reader("event"), transform("main", "event", "note", r#"parameters = {wait = "2m"}"#)];
    let spec = config(&computations, "", "computations = {main = {parameters = {wait = 1500}}}");
    assert_eq!(notes(start(&spec, handlers![tell]).push(events([(1, 1)]))), ["120s 1.5s"]);
}

#[test]
fn one_type_serves_several_states_and_outputs() {
    #[computation(id = "main", spec = false)]
    fn count(
        event: Message<Event>,
        #[flow(state = "rows")] mut rows: State<Count>,
        #[flow(state = "/sum")] mut sum: State<Count>,
        #[flow(stream = "even")] mut even: Output<Event>,
        #[flow(stream = "odd")] mut odd: Output<Event>,
    ) {
        rows.get_or_default().count += 1;
        sum.get_or_default().count += event.time;
        if event.time.is_multiple_of(2) { even.emit(*event) } else { odd.emit(*event) }
    }
    let states = r#"parameters = {internal_states = [rows]}; external_state_managers = {"/sum" = {parameters = {path = "//sum"}}}"#;
    let mut test =
        start(&spec(&[reader("event"), transform("main", "event", "even; odd", states)]), handlers![count]);
    test.push(events([(1, 10), (1, 11)]));
    assert_eq!(test.state_of("rows", Key { key: 1 }), Some(Count { count: 2 }));
    assert_eq!(test.state_of("main:/sum", Key { key: 1 }), Some(Count { count: 21 }));
    assert_eq!(
        (test.output_of::<Event>("even"), test.output_of::<Event>("odd")),
        (events([(1, 10)]).into(), events([(1, 11)]).into())
    );
}

#[test]
fn an_external_state_of_nulls_is_no_state() {
    #[derive(FlowRow, Debug, Default, PartialEq)]
    struct Maybe {
        value: Option<u64>,
    }
    #[computation(id = "main", spec = false)]
    fn touch(
        _: Message<Event>,
        #[flow(state = "in")] mut internal: State<Maybe>,
        #[flow(state = "/ex")] mut external: State<Maybe>,
    ) {
        internal.get_or_default();
        external.get_or_default();
    }
    let states = r#"parameters = {internal_states = [in]}; external_state_managers = {"/ex" = {parameters = {path = "//ex"}}}"#;
    let mut test = start(&spec(&[reader("event"), transform("main", "event", "", states)]), handlers![touch]);
    test.push(events([(1, 1)]));
    assert_eq!(test.state_of("in", Key { key: 1 }), Some(Maybe::default()));
    assert_eq!(test.state_of::<Maybe>("/ex", Key { key: 1 }), None);
}

#[test]
fn an_internal_state_may_have_a_field_named_as_a_key_column() {
    #[computation(id = "main", spec = false)]
    fn keep(event: Message<Event>, mut state: State<Event>) {
        state.set(Event { key: event.key + 100, time: event.time });
    }
    let spec =
        spec(&[reader("event"), transform("main", "event", "", "parameters = {internal_states = [last]}")]);
    let mut test = start(&spec, handlers![keep]);
    assert_eq!(
        test.push(events([(1, 5)])).states::<Key, Event>(),
        [(Key { key: 1 }, Event { key: 101, time: 5 })]
    );
}

static LOADS: AtomicU64 = AtomicU64::new(0);

#[derive(Deserialize)]
struct Greeting {
    text: String,
}

impl FlowResource for Greeting {
    type Params = Self;

    fn load(params: Self) -> Result<Self, Box<dyn Error + Send + Sync>> {
        if params.text.is_empty() {
            return Err("the text is empty".into());
        }
        LOADS.fetch_add(1, Ordering::Relaxed);
        Ok(params)
    }
}

#[test]
fn a_resource_is_built_once_for_all_its_users() {
    #[computation(id = "main", spec = false)]
    #[computation(id = "other", spec = false)]
    fn greet(_: Message<Event>, greeting: Resource<Greeting>, mut out: Output<AnyRow>) {
        out.emit(AnyRow::new().with("text", &greeting.text));
    }
    let spec = |text| {
        let uses = "required_resource_ids = {greeting = {worker = %true; controller = %false}}";
        let rest = format!(
            r#"resources = {{greeting = {{resource_class_name = TCompanionResource; parameters = {{text = {text}}}}}}};
            streams = {{note = {{schema = [{{name = text; type = utf8}}]}}; more = {{schema = [{{name = text; type = utf8}}]}}}}"#
        );
        config(
            &[
                reader("event"),
                transform("main", "event", "note", uses),
                transform("other", "event", "more", uses),
            ],
            &rest,
            "",
        )
    };
    let mut test = TestPipeline::builder(spec("hello")).handlers(handlers![greet]).workers(2).start();
    assert_eq!(notes(test.push(events([(1, 1), (2, 1)]))), ["hello", "hello"]);
    assert_eq!(test.output_of::<Note>("more").len(), 2);
    assert_eq!(LOADS.load(Ordering::Relaxed), 1);
    assert_fails(
        || start(&spec(r#""""#), handlers![greet]),
        &["cannot load the resource `greeting`: the text is empty"],
    );
    assert_fails(
        || start(&spec("[]"), handlers![greet]),
        &["cannot read the parameters of the resource `greeting`"],
    );
}

#[test]
fn an_epoch_has_the_watermarks_from_before_its_rows() {
    #[computation(id = "main", spec = false)]
    fn tell(
        #[flow(stream = "event", stream = "other")] event: Message<Event>,
        epoch: Epoch,
        mut out: Output<Note>,
    ) {
        let (all, own) = (epoch.watermark(), epoch.watermark_of("event").unwrap());
        out.emit(note(format_args!("{all} {own} {}", event.is_late())));
    }
    let spec = spec(&[reader("event"), reader("other"), transform("main", "event; other", "note", "")]);
    let mut test = start(&spec, handlers![tell]);
    test.advance_watermark_of("event", 30).advance_watermark_of("other", 20);
    assert_eq!(
        notes(test.push(events([(1, 20), (1, 50), (1, 19)]))),
        ["20 30 false", "20 30 false", "20 30 true"]
    );
}
