//! A checkpoint's rows that are too many to wait in memory.

use std::fs;
use std::path::PathBuf;

use super::*;
use crate::connector::RunLink;

/// Together they are too many for memory, and few enough for a partition of the mock.
const ROWS: u64 = 450;

struct Setup {
    cluster: TestCluster,
    state: tempfile::TempDir,
}

impl Setup {
    fn new() -> Self {
        Self { cluster: TestCluster::new(1), state: tempfile::tempdir().unwrap() }
    }

    fn resume(
        &self,
        query: &str,
        checkpoint: u64,
        receipt: Option<&[u8]>,
    ) -> Result<Box<dyn OutputConnector>, Error> {
        let context = OutputContext {
            run: RunLink { state_directory: Some(self.state.path().to_owned()), ..RunLink::default() },
            name: "out".to_owned(),
            schema: output_schema(),
            delivery: Delivery::Durable { owner: "owner".to_owned(), checkpoint },
            disk: Arc::new(RealDisk),
        };
        let topic = self.cluster.topic(&format!("key_column=n&payload_column=text&{query}"));
        let mut sink = open_sink(&topic, &context)?;
        sink.recover(receipt).map(|()| sink)
    }

    /// The receipt of a run that died after its first checkpoint.
    fn crash(&self) -> Vec<u8> {
        let mut sink = self.resume("", 0, None).unwrap();
        write_rows(&mut *sink);
        sink.stage(1).unwrap().unwrap().sync().unwrap().concat()
    }

    fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.state.path().join("outputs")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    #[track_caller]
    fn assert_written_once(&self) {
        assert!(self.cluster.written().into_iter().eq((0..ROWS).map(|n| format!("{n}={}", text(n)))));
    }
}

fn text(n: u64) -> String {
    format!("{n:05}").repeat(2000)
}

fn write_rows(sink: &mut dyn OutputConnector) {
    (0..ROWS).for_each(|n| write(sink, n, Some(&text(n))).unwrap());
}

#[test]
fn a_commit_removes_its_file_and_keeps_that_of_the_next_checkpoint() {
    let setup = Setup::new();
    let mut sink = setup.resume("", 0, None).unwrap();
    write_rows(&mut *sink);
    let mut staged = sink.stage(1).unwrap().unwrap();
    assert!(staged.sync().unwrap().concat().len() < 20_000);
    let first = setup.files();
    write_rows(&mut *sink);
    staged.publish().unwrap();
    setup.assert_written_once();
    sink.committed();
    assert!(matches!(&setup.files()[..], [next] if !first.contains(next)));

    // No checkpoint has taken that one, so neither a run that fails nor the one after a kill keeps it.
    let next = setup.files().remove(0);
    drop(sink);
    assert!(setup.files().is_empty());
    fs::write(next, "").unwrap();
    setup.resume("", 1, None).unwrap();
    assert!(setup.files().is_empty());
}

#[test]
fn either_guarantee_recovers_the_rows_from_their_file() {
    for query in ["", "delivery_guarantee=at_least_once"] {
        let setup = Setup::new();
        let receipt = setup.crash();
        // Another output, which has no rows pending, may recover first.
        setup.resume("transactional_id_prefix=other", 1, None).unwrap();
        let mut sink = setup.resume(query, 1, Some(&receipt)).unwrap();
        setup.assert_written_once();
        assert_eq!(setup.files().len(), 1);
        sink.stage(2).unwrap();
        sink.committed();
        assert!(setup.files().is_empty());
    }
}

#[test]
fn a_file_that_is_changed_cut_or_gone_is_named() {
    let setup = Setup::new();
    let receipt = setup.crash();
    let path = setup.files().remove(0);
    let whole = fs::read(&path).unwrap();
    let mut changed = whole.clone();
    changed[100] ^= 1;
    for damaged in [&changed[..], &whole[..100]] {
        fs::write(&path, damaged).unwrap();
        assert_fails(setup.resume("", 1, Some(&receipt)), "rows, is damaged; put it back");
    }
    fs::remove_file(&path).unwrap();
    assert_fails(
        setup.resume("", 1, Some(&receipt)),
        &format!("{}, which holds the last checkpoint's rows, is gone", path.display()),
    );
    fs::write(&path, whole).unwrap();
    setup.resume("", 1, Some(&receipt)).unwrap();
    setup.assert_written_once();
}

#[test]
fn refused_rows_are_set_aside_from_their_file() {
    let (setup, aside) = (Setup::new(), tempfile::tempdir().unwrap());
    let receipt = setup.crash();
    setup.cluster.mock.request_errors(Api::Produce, &[Wire::RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP]);
    setup.resume(&format!("set_aside={}", aside.path().display()), 1, Some(&receipt)).unwrap();
    let lines = fs::read_to_string(aside.path().read_dir().unwrap().next().unwrap().unwrap().path()).unwrap();
    let values =
        lines.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["data"].take());
    assert!(values.eq((0..ROWS).map(|n| json!(text(n)))));
}
