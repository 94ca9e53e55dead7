use flow_runtime::testing::{TestComputation, TestPipeline};

use super::*;

const SPEC: &str = include_str!("../pipeline.yson");

fn at(seconds: u64) -> UnixTime {
    UnixTime::from_secs(seconds)
}

/// Unless a test says otherwise, a hit is at 1000, and so its deadline at 1010.
fn key(hit_id: &str) -> HitKey<'_> {
    HitKey { hit_id, hit_time: at(1000) }
}

fn hit<'a>(hit_id: &'a str, hit_payload: &'a str) -> Hit<'a> {
    Hit { hit_id, hit_time: at(1000), hit_payload }
}

fn show(hit_id: &str, time: u64) -> Action<'_> {
    Action { hit_id, hit_time: at(1000), is_click: false, action_time: at(time) }
}

fn click(hit_id: &str, time: u64) -> Action<'_> {
    Action { is_click: true, ..show(hit_id, time) }
}

fn pending(payload: Option<&str>, show: Option<u64>, click: Option<u64>) -> Pending {
    Pending { hit_payload: payload.map(str::to_owned), show_time: show.map(at), click_time: click.map(at) }
}

fn joined<'a>(hit_id: &'a str, hit_payload: &'a str, show: u64, click: u64) -> JoinedAction<'a> {
    let (show_time, click_time) = (at(show), at(click));
    JoinedAction { hit_id, hit_time: at(1000), is_click: click != 0, show_time, click_time, hit_payload }
}

/// One batch of `join` at a time.
mod handlers {
    use super::*;

    fn join() -> TestComputation {
        TestComputation::new(SPEC, "join")
    }

    #[track_caller]
    fn check(join: &TestComputation, rows: &[JoinedAction], triggers: &[u64], state: Option<Pending>) {
        assert_eq!(join.output::<JoinedAction>(), rows);
        assert_eq!(
            join.timers::<HitKey>().iter().map(|it| it.trigger.as_secs()).collect::<Vec<_>>(),
            triggers
        );
        assert_eq!(join.state(key("a")), state);
    }

    fn deadline_with(state: Pending) -> TestComputation {
        let mut join = join();
        join.set_state(key("a"), state).timer(key("a"), 1010).run();
        join
    }

    #[test]
    fn a_hit_is_kept() {
        check(
            join().message(hit("a", "/shoes"), 1000).run(),
            &[],
            &[1010],
            Some(pending(Some("/shoes"), None, None)),
        );
    }

    #[test]
    fn a_show_is_kept() {
        check(
            join().message(show("a", 1005), 1001).run(),
            &[],
            &[1010],
            Some(pending(None, Some(1005), None)),
        );
    }

    #[test]
    fn a_click_is_kept() {
        check(
            join().message(click("a", 1005), 1001).run(),
            &[],
            &[1010],
            Some(pending(None, None, Some(1005))),
        );
    }

    #[test]
    fn an_action_at_the_deadline_is_ignored() {
        check(join().message(show("a", 1005), 1010).run(), &[], &[], None);
    }

    #[test]
    fn a_late_action_is_ignored() {
        check(join().set_watermark(1005).message(show("a", 1002), 1003).run(), &[], &[], None);
    }

    #[test]
    fn a_clicked_hit_is_emitted() {
        let join = deadline_with(pending(Some("/shoes"), Some(1003), Some(1007)));
        check(&join, &[joined("a", "/shoes", 1003, 1007)], &[], None);
    }

    #[test]
    fn a_shown_hit_is_emitted_without_a_click() {
        let join = deadline_with(pending(Some("/shoes"), Some(1005), Some(0)));
        check(&join, &[joined("a", "/shoes", 1005, 0)], &[], None);
    }

    #[test]
    fn a_hit_that_was_never_shown_is_dropped() {
        check(&deadline_with(pending(Some("/shoes"), Some(0), Some(0))), &[], &[], None);
    }

    #[test]
    fn a_show_without_its_hit_is_dropped() {
        check(&deadline_with(pending(None, Some(1005), Some(0))), &[], &[], None);
    }

    #[test]
    fn state_builds_up_over_batches() {
        let (mut join, payload) = (join(), Some("/shoes"));
        check(join.message(hit("a", "/shoes"), 1000).run(), &[], &[1010], Some(pending(payload, None, None)));
        check(
            join.message(show("a", 1003), 1001).run(),
            &[],
            &[1010],
            Some(pending(payload, Some(1003), None)),
        );
        check(
            join.message(click("a", 1007), 1002).run(),
            &[],
            &[1010],
            Some(pending(payload, Some(1003), Some(1007))),
        );
        check(join.timer(key("a"), 1010).run(), &[joined("a", "/shoes", 1003, 1007)], &[], None);
    }

    #[test]
    fn the_keys_of_one_batch_stay_apart() {
        let (mut join, later) = (join(), || Hit { hit_time: at(1100), ..hit("b", "/hats") });
        join.message(hit("a", "/shoes"), 1000).message(later(), 1100).run();
        check(&join, &[], &[1010, 1110], Some(pending(Some("/shoes"), None, None)));
        assert_eq!(join.state(later()), Some(pending(Some("/hats"), None, None)));
    }

    #[test]
    fn a_timer_that_finds_no_state_emits_nothing() {
        check(join().timer(key("a"), 1010).run(), &[], &[], None);
    }
}

/// The readers and the join together, on the engine.
mod pipeline {
    use super::*;

    #[test]
    fn a_hit_is_emitted_when_the_watermark_reaches_its_deadline() {
        let mut test = TestPipeline::new(SPEC);
        test.push([hit("a", "/shoes")]).push([show("a", 1001), click("a", 1006)]);
        assert_eq!(test.advance_watermark(1009).output::<JoinedAction>(), []);
        assert_eq!(
            test.advance_watermark(1010).output::<JoinedAction>(),
            [joined("a", "/shoes", 1001, 1006)]
        );
        assert_eq!(test.state::<Pending>(key("a")), None);
    }

    #[test]
    fn actions_may_come_before_their_hit() {
        let mut test = TestPipeline::new(SPEC);
        test.push([click("a", 1006), show("a", 1001)]).push([hit("a", "/shoes")]).finish();
        assert_eq!(test.output::<JoinedAction>(), [joined("a", "/shoes", 1001, 1006)]);
    }

    #[test]
    fn a_window_waits_for_both_inputs() {
        let mut test = TestPipeline::new(SPEC);
        test.push([hit("a", "/shoes")]).push([show("a", 1001), show("b", 1020)]);
        assert_eq!(test.timers::<HitKey>("join").len(), 1);
        test.push([Hit { hit_time: at(1020), ..hit("c", "/hats") }]);
        assert_eq!(test.output::<JoinedAction>(), [joined("a", "/shoes", 1001, 0)]);
    }

    #[test]
    fn an_open_window_holds_the_output_watermark() {
        let mut test = TestPipeline::new(SPEC);
        test.push([hit("a", "/shoes")]);
        assert_eq!(test.advance_watermark(1009).watermark("joined_action"), at(1000));
        assert_eq!(test.advance_watermark(1015).watermark("joined_action"), at(1015));
    }

    #[test]
    fn a_late_click_is_counted_and_changes_nothing() {
        let mut test = TestPipeline::new(SPEC);
        test.push([hit("a", "/shoes")]).push([show("a", 1001)]);
        test.advance_watermark(1008).push([click("a", 1006)]).finish();
        assert_eq!(test.output::<JoinedAction>(), [joined("a", "/shoes", 1001, 0)]);
        assert_eq!(test.late_rows("action"), 1);
    }
}
