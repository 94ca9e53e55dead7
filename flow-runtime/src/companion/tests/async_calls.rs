//! `async` handlers, whose `concurrency` holds for all the requests that a companion serves at once.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::Barrier;

use super::*;
use crate::prelude::*;

#[derive(FlowRow)]
struct Word<'a> {
    word: &'a str,
}

/// No call ends before four are in flight, and the first of those ends last.
#[computation(id = "ask", spec = false, concurrency = 4, timeout = "1m")]
async fn ask(word: Message<Word>, #[flow(stream = "answer")] mut out: Output<Word>) {
    static FOUR: LazyLock<Barrier> = LazyLock::new(|| Barrier::new(4));
    static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
    assert!(IN_FLIGHT.fetch_add(1, SeqCst) < 4, "too many calls are in flight");
    FOUR.wait().await;
    tokio::time::sleep(Duration::from_millis(if word.word == "w0" { 20 } else { 1 })).await;
    out.emit(Word { word: word.word });
    IN_FLIGHT.fetch_sub(1, SeqCst);
}

#[test]
fn jobs_share_the_concurrency_and_each_answers_in_order() {
    let spec = format!("{TRANSFORM} input_stream_ids = [word]; output_stream_ids = [answer]");
    let service = Service::new(Handlers::new().with(ask));
    let serve = |job: u64| {
        let mut request = request("ask", &spec, &[("word", "word: utf8"), ("answer", "word: utf8")]);
        request.job = pb::Guid { first: job, second: 0 };
        let request = (0..4).fold(request, |request, row| request.message(0, "key", &format!("w{row}")));
        let expected: Vec<_> = (0..4).map(|row| format!("m{row} -> 1: w{row}")).collect();
        assert_eq!(process(&service, &request).unwrap(), expected);
    };
    std::thread::scope(|scope| (1..=3).for_each(|job| _ = scope.spawn(move || serve(job))));
}
