//! What no example uses gives the same rows on a cluster too, and the worker catches mistakes.

use flow_test_worker::{Comparison, Node, protocol};

fn feature(name: &str) -> Comparison {
    Comparison::new(env!("CARGO_BIN_EXE_features")).variable("FEATURE", name)
}

/// The rows cross midnight in New York.
fn market(name: &str) -> Comparison {
    let time = |number: u64, jitter: u64| 1_700_024_395_000 + 60 * number + jitter;
    feature(name)
        .input("trade", 150, move |number, rng| {
            format!(
                "time = {}; symbol = s{}; price = {}",
                time(number, rng.u64(..1000)),
                rng.u8(..4),
                rng.u8(..)
            )
        })
        .input("quote", 150, move |number, rng| {
            format!(
                "time = {}; ticker = s{}; venue = v{}",
                time(number, rng.u64(..1000)),
                rng.u8(..5),
                rng.u8(..3)
            )
        })
}

fn kinds() -> Comparison {
    feature("kinds")
        .input("line", 60, |_, rng| format!("text = \"w{} w{}\"", rng.u8(..9), rng.u8(..30)))
        .input("/spelling", 5, |number, _| format!("word = \"#w{number}\"; preferred = p{number}"))
}

fn at<'a>(config: &'a mut Node, computation: &str, key: &str) -> &'a mut Node {
    config.entry("spec").entry("computations").entry(computation).entry(key)
}

#[test]
fn windows_give_the_same_rows() {
    market("windows").empties("open_windows").assert_same(&["bar", "leaders", "burst", "day"]);
}

#[test]
fn ordered_delivery_gives_the_same_rows() {
    market("ordered").empties("flow_waiting_rows").assert_same(&["step", "pace", "trail"]);
}

#[test]
fn collections_and_expiry_give_the_same_rows() {
    let expiring = ["counts", "prices", "previous", "seen"];
    expiring
        .into_iter()
        .fold(market("collections"), Comparison::empties)
        .assert_same(&["kept", "recent", "unique"]);
}

#[test]
fn async_handlers_give_the_same_rows() {
    market("calls").assert_same(&["answer", "pace"]);
}

#[test]
fn each_kind_of_computation_gives_the_same_rows() {
    kinds().empties("tally").assert_same(&["labelled", "total"]);
}

#[test]
#[should_panic = "more or fewer of these rows of `total`"]
fn a_handler_that_cannot_bear_a_repeated_timer_is_caught() {
    feature("alarms").input("word", 50, |number, _| format!("word = w{number}")).assert_same(&["total"]);
}

#[test]
#[should_panic = "lacks `proxy_role`"]
fn a_config_that_flow_server_refuses_is_caught() {
    kinds()
        .edit_config(|config| _ = config.as_map_mut().unwrap().remove("proxy_role"))
        .assert_same(&["total"]);
}

#[test]
#[should_panic = "is late"]
fn a_watermark_that_does_not_wait_for_rows_is_caught() {
    let forget_bound = |config: &mut Node| {
        *at(config, "trade_reader", "watermark_strategy").entry("watermark_generator") =
            protocol::parse("{}");
    };
    market("windows").edit_config(forget_bound).assert_same(&["bar"]);
}
