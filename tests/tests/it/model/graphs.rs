//! Shapes of pipelines, and keys.

use super::*;

#[test]
fn a_row_reaches_every_consumer_through_a_chain_of_passthroughs() {
    #[computation(id = "main", spec = false)]
    fn count(
        #[flow(stream = "event", stream = "once", stream = "twice")] _: Message<Event>,
        mut count: State<Count>,
    ) {
        count.get_or_default().count += 1;
    }
    let spec = spec(&[
        reader("event"),
        keyed("first", "TSwiftPassthroughComputation", "event", "once", ""),
        keyed("second", "TPassthroughComputation", "once", "twice", ""),
        transform("main", "event; once; twice", "", "parameters = {internal_states = [count]}"),
    ]);
    let mut test = start(&spec, handlers![count]);
    test.push(events([(1, 1), (2, 1), (1, 2)]));
    assert_eq!(
        test.states::<Key, Count>(),
        [(Key { key: 1 }, Count { count: 6 }), (Key { key: 2 }, Count { count: 3 })]
    );
}

#[test]
fn a_cycle_carries_many_rows() {
    #[computation(id = "main", spec = false)]
    fn ask(event: Message<Event>, #[flow(stream = "request")] mut out: Output<Key>) {
        (0..10).for_each(|_| out.emit(Key { key: event.key }));
    }
    #[computation(id = "service", spec = false)]
    fn answer(
        #[flow(stream = "request")] request: Message<Key>,
        #[flow(stream = "response")] mut out: Output<Key>,
    ) {
        out.emit(Key { key: request.key % 2 });
    }
    #[computation(id = "main", spec = false)]
    fn count(#[flow(stream = "response")] _: Message<Key>, mut count: State<Count>) {
        count.get_or_default().count += 1;
    }
    let rest = "streams_dependency = {request = [event]}; parameters = {internal_states = [count]}";
    let spec = spec(&[
        reader("event"),
        transform("main", "event; response", "request", rest),
        transform("service", "request", "response", ""),
    ]);
    let mut test = TestPipeline::builder(spec).handlers(handlers![ask, answer, count]).workers(3).start();
    test.push((0..5000).map(|key| Event { key, time: 1 })).finish();
    assert_eq!(test.state(Key { key: 1 }), Some(Count { count: 25_000 }));
}

#[test]
fn a_row_may_derive_only_from_the_streams_that_it_depends_on() {
    #[computation(id = "main", spec = false)]
    fn tell(#[flow(stream = "event", stream = "other")] _: Message<Event>, mut out: Output<Note>) {
        out.emit(note("seen"));
    }
    let main = transform("main", "event; other", "note", "streams_dependency = {note = [event]}");
    let mut test = start(&spec(&[reader("event"), reader("other"), main]), handlers![tell]);
    assert_eq!(notes(test.push(events([(1, 5)]))), ["seen"]);
    assert_eq!(test.watermark("note").as_secs(), 5);
    assert_fails(
        || test.push_to("other", events([(1, 5)])),
        &["`note` may not derive from `other`", "[event; other]"],
    );
}

#[test]
fn a_key_of_expressions_alone_groups_by_their_values() {
    #[computation(id = "main", spec = false)]
    fn count(event: Message<Event>, mut count: State<Count>, mut out: Output<Note>) {
        count.get_or_default().count += 1;
        let bucket: u64 = event.meta().key().get("hash").unwrap();
        out.emit(note(format_args!("{bucket}:{}", count.get_or_default().count)));
    }
    let spec = simple("parameters = {internal_states = [count]}");
    let spec = spec.replace("farm_hash(key)", "42u");
    let mut test = start(&spec, handlers![count]);
    assert_eq!(notes(test.push(events([(1, 1), (2, 1), (1, 1)]))), ["42:1", "42:1", "42:2"]);
}

#[test]
fn untyped_rows_follow_the_schemas_of_the_spec() {
    #[computation(id = "main", spec = false)]
    fn relabel(event: Message<AnyRow>, mut out: Output<AnyRow>) -> Result<(), flow_runtime::ColumnError> {
        let text = format!("at {}", event.get::<u64>("time")?);
        out.emit(event.into_inner().without("time").with("text", text));
        Ok(())
    }
    let streams = "streams = {
        event = {schema = [{name = key; type = uint64}; {name = time; type = uint64}]};
        note = {schema = [{name = text; type = string}; {name = key; type = uint64}; {name = spare; type = double}]};
    }";
    let spec = config(&[reader("event"), transform("main", "event", "note", "")], streams, "");
    let mut test = start(&spec, handlers![relabel]);
    test.push(events([(1, 5)]));
    let expected = AnyRow::new().with("key", 1).with("text", "at 5").with("spare", None::<f64>);
    assert_eq!(test.output_of::<AnyRow>("note"), [expected]);
}

#[test]
fn a_table_is_shared_by_path_with_its_writer() {
    #[computation(id = "loader", spec = false)]
    fn load(#[flow(stream = "update")] update: Message<Event>, mut state: State<Count>) {
        if update.time == 9 { state.clear() } else { state.set(Count { count: update.time }) }
    }
    #[computation(id = "main", spec = false)]
    fn look(_: Message<Event>, found: Lookup<Count>, mut out: Output<Note>) {
        out.emit(note(format_args!("{:?}", found.get().map(|found| found.count))));
    }
    let path = r#"{parameters = {path = "//counts"}}"#;
    let spec = spec(&[
        reader("event"),
        reader("update"),
        transform("loader", "update", "", &format!(r#"external_state_managers = {{"/own" = {path}}}"#)),
        transform("main", "event", "note", &format!(r#"external_state_joiners = {{"/theirs" = {path}}}"#)),
    ]);
    let mut test = start(&spec, handlers![load, look]);
    test.push(events([(1, 1)]));
    for time in [7, 8, 9] {
        test.push_to("update", events([(1, time)])).push(events([(1, time)]));
    }
    assert_eq!(notes(&test), ["None", "Some(7)", "Some(8)", "None"]);
}

#[test]
fn a_feature_that_only_a_cluster_has_is_refused_by_name() {
    #[computation(id = "main", spec = false)]
    fn ignore(_: Message<Event>, _: Output<Note>) {}

    let dynamic = r#"computations = {main = {skip_if_expression = "key = 1"}}"#;
    let spec = config(&[reader("event"), transform("main", "event", "note", "")], "", dynamic);
    assert_fails(|| start(&spec, handlers![ignore]), &["needs a cluster", "`skip_if_expression`"]);
}
