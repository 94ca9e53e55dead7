//! A run that follows one which was cut short while it published.

use std::sync::mpsc::{Sender, channel};

use flow_runtime::connector::{BoxError, Sink, SinkContext, SinkEncoder};

use super::*;

/// Its receipt is its address. It reports each commit, which fails if nobody listens.
struct Reporting {
    address: String,
    commits: Sender<[String; 2]>,
}

impl Sink for Reporting {
    type Rows = Vec<Total>;
    type Receipt = String;

    fn open(&mut self, _: &SinkContext) -> Result<SinkEncoder<Vec<Total>>, BoxError> {
        Ok(SinkEncoder::rows())
    }

    fn write(&mut self, _: Vec<Total>) -> Result<(), BoxError> {
        Ok(())
    }

    fn prepare(&mut self, _: u64) -> Result<String, BoxError> {
        Ok(self.address.clone())
    }

    fn commit(&mut self, receipt: String) -> Result<(), BoxError> {
        Ok(self.commits.send([self.address.clone(), receipt])?)
    }
}

/// Cuts a run to `to://a` and `to://b` short. Gives the place and the receipt of each commit of the next, or its error.
fn commits_after_a_failure(outputs: &[&str], has_receiver: bool) -> Result<Vec<[String; 2]>, String> {
    let sandbox = Sandbox::new();
    sandbox.write("event.csv", "time,key,id,text\n601,0,0,a\n");
    let run = |outputs: &[&str], has_receiver: bool, commits: Sender<_>| {
        let new =
            move |address: &str| Ok(Reporting { address: address.to_owned(), commits: commits.clone() });
        let options =
            RunOptions::new().input("event", sandbox.path("event.csv")).state(sandbox.path("state"));
        let mut options = outputs.iter().fold(options, |options, place| options.output("total", place));
        let _receiver = has_receiver.then(|| options.receiver::<Total>("total"));
        app()
            .sink_scheme("to", new.clone())
            .sink_scheme("other", new)
            .start(options)
            .and_then(|run| run.wait())
            .map_err(|it| it.to_string())
    };
    let (unheard, _) = channel();
    assert!(run(&["to://a", "to://b"], false, unheard).unwrap_err().contains("closed channel"));
    let (commits, committed) = channel();
    run(outputs, has_receiver, commits).map(|_| committed.try_iter().collect())
}

#[test]
fn a_receipt_goes_to_its_own_place_or_else_to_the_new_one_in_its_position() {
    let (a, b, c) = ("to://a", "to://b", "to://c");
    for (outputs, commits) in [
        (&[b, a][..], [[b, b], [a, a]]),
        (&["-", a, b], [[a, a], [b, b]]),
        (&[c, a, b], [[a, a], [b, b]]),
        (&[c, b], [[c, a], [b, b]]),
    ] {
        assert_eq!(commits_after_a_failure(outputs, false).unwrap(), commits, "{outputs:?}");
    }
}

#[test]
fn a_receipt_that_no_output_can_take_is_refused() {
    for (outputs, has_receiver, missing) in [
        (&["-", "to://b"][..], false, "a"),
        (&["to://a"], true, "b"),
        (&["other://a", "to://b"], false, "a"),
        (&["to://b", "to://c"], false, "a"),
    ] {
        let error = commits_after_a_failure(outputs, has_receiver).unwrap_err();
        assert!(error.contains(&format!("to://{missing}; give that output again")), "{outputs:?}: {error}");
    }
}
