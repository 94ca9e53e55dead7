//! A later run goes on where an earlier one stopped, or refuses.

use super::*;

fn recurring() -> Setup {
    Setup::new("n:int64").in_mode(Mode::KeepOpen)
}

pub(super) fn lines(numbers: impl IntoIterator<Item = u32>) -> String {
    numbers.into_iter().map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

/// A directory, and the runs over it.
pub(super) struct RecurringRun {
    pub folder: TestFolder,
    pub setup: Setup,
    positions: Positions,
}

impl RecurringRun {
    /// After a first run over the file.
    pub(super) fn after(name: &str, content: impl AsRef<[u8]>) -> Self {
        let mut job = Self { folder: TestFolder::new(), setup: recurring(), positions: Vec::new() };
        job.folder.write(name, content);
        job.rows();
        job
    }

    pub(super) fn run(&mut self) -> Result<ReadOutput, String> {
        self.setup.resume(&self.folder.location(""), &mut self.positions)
    }

    #[track_caller]
    pub(super) fn rows(&mut self) -> Vec<String> {
        let output = self.run().unwrap();
        assert_eq!(output.rejects, [""; 0]);
        output.rows
    }
}

#[test]
fn appended_rows_and_new_files_are_read_once() {
    let mut job = RecurringRun::after("a.csv", "n\n1\n");
    assert_eq!(job.rows(), [""; 0]);
    job.folder.append("a.csv", "2\n");
    job.folder.write("b.jsonl", lines([3]));
    assert_eq!(job.rows(), ["2", "3"]);
    assert_eq!(job.rows(), [""; 0]);
}

#[test]
fn a_file_that_grows_byte_by_byte_gives_only_whole_rows() {
    let utf16: Vec<_> = "\u{feff}n\r\n10\r\n20\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, content) in [
        ("a.csv", b"n,x\r\n10,\"a\nb\"\r\n20,c\r\n".to_vec()),
        ("a.csv", utf16),
        ("a.jsonl", lines([10, 20]).into_bytes()),
        ("a.json", b"[{\"n\":10},\n{\"n\":20}]".to_vec()),
        ("a.json", b"{\n \"n\": 10\n}\n{\n \"n\": 20\n}\n".to_vec()),
        ("a.yson", b"{n=10};\n{n=20};\n".to_vec()),
        ("a.csv.gz", [gzip("n\n10\n"), gzip("20\n")].concat()),
        ("a.csv.gz", [gzip("n\n10\n2"), gzip("0\n")].concat()),
        ("a.jsonl.zst", zstd::encode_all(lines([10, 20]).as_bytes(), 1).unwrap()),
    ] {
        let (mut job, mut rows) = (RecurringRun::after(name, ""), Vec::new());
        for byte in &content {
            job.folder.append(name, [*byte]);
            rows.extend(job.rows());
        }
        assert_eq!(rows, ["10", "20"], "{name}: {}", content.escape_ascii());
    }
}

#[test]
fn a_table_waits_for_its_footer() {
    for name in ["a.parquet", "a.arrow", "a.arrows"] {
        let (source, batches) =
            (TestFolder::new(), recurring().in_mode(Mode::Finite).output("a.csv", "n\n1\n2\n").batches);
        write_once(&source.location(name), &schema("n:int64"), &FileOptions::default(), &batches);
        let bytes = fs::read(source.path(name)).unwrap();
        let (start, end) = bytes.split_at(bytes.len() - 20);
        assert_mentions(&Setup::new("n:int64").refusal(name, start), &[name]);
        let mut job = RecurringRun::after(name, start);
        job.folder.append(name, end);
        assert_eq!(job.rows(), ["1", "2"]);
    }
}

#[test]
fn a_change_in_the_consumed_part_is_refused() {
    let text = lines(10_000..30_000);
    let edits = [
        text.replacen("10000", "99999", 1),
        text.replacen("20000", "99999", 1),
        text.replacen("29999", "99999", 1),
        text.replacen("20000", "99999", 1) + &lines([1]),
        lines(10_000..20_000),
        lines(9_999..30_000),
    ];
    for (index, edited) in edits.iter().enumerate() {
        for replace in [false, true] {
            let mut job = RecurringRun::after("a.jsonl", &text);
            if replace {
                job.folder.write(".new", edited);
                job.folder.rename(".new", "a.jsonl");
            } else {
                job.folder.write("a.jsonl", edited);
            }
            assert_mentions(&job.run().map(|_| index).unwrap_err(), &["a.jsonl has changed"]);
        }
    }
}

#[test]
fn a_rewritten_table_is_refused_and_an_equal_one_is_not() {
    let write = |folder: &TestFolder, text: &str| {
        let batches = Setup::new("n:int64").output("a.csv", text).batches;
        write_once(&folder.location("a.parquet"), &schema("n:int64"), &FileOptions::default(), &batches);
    };
    let mut job = RecurringRun::after("b.csv", "n\n");
    write(&job.folder, "n\n1\n2\n3\n");
    assert_eq!(job.rows(), ["1", "2", "3"]);
    write(&job.folder, "n\n1\n2\n3\n");
    assert_eq!(job.rows(), [""; 0]);
    write(&job.folder, "n\n1\n3\n2\n");
    assert_mentions(&job.run().unwrap_err(), &["a.parquet has changed"]);
}

#[test]
fn a_file_restored_from_a_backup_is_the_same_file() {
    let mut job = RecurringRun::after("a.jsonl", lines([1, 2]));
    job.folder.remove("a.jsonl");
    job.folder.write("a.jsonl", lines([1, 2, 3]));
    assert_eq!(job.rows(), ["3"]);
}

#[test]
fn rotation_between_runs_loses_and_repeats_nothing() {
    let rotations: [fn(&TestFolder); 4] = [
        |folder| folder.rename("a.jsonl", "a.jsonl.1"),
        |folder| folder.rename("a.jsonl", "2024-01-01.jsonl"),
        |folder| drop(folder.write("a.jsonl.1", folder.text("a.jsonl"))),
        |folder| {
            folder.write("a.jsonl.1.gz", gzip(folder.text("a.jsonl")));
            folder.remove("a.jsonl");
        },
    ];
    for rotate in rotations {
        let mut job = RecurringRun::after("a.jsonl", lines([1, 2]));
        job.folder.append("a.jsonl", lines([3]));
        rotate(&job.folder);
        job.folder.write("a.jsonl", lines([4]));
        assert_eq!(job.rows(), ["3", "4"]);
        assert_eq!(job.rows(), [""; 0]);
    }
}

#[test]
fn a_single_named_file_is_finished_after_its_rotation() {
    let (folder, mut positions) = (TestFolder::new(), Vec::new());
    let location = folder.write("a.jsonl", lines([1]));
    recurring().resume(&location, &mut positions).unwrap();
    folder.append("a.jsonl", lines([2]));
    folder.rename("a.jsonl", "a.jsonl.1");
    folder.write("a.jsonl", lines([3]));
    assert_eq!(recurring().resume(&location, &mut positions).unwrap().rows, ["2", "3"]);
}

#[test]
fn only_a_fully_read_file_may_disappear() {
    let mut job = RecurringRun::after("a.jsonl", lines([1]));
    job.folder.remove("a.jsonl");
    job.folder.write("b.jsonl", lines([1]) + "{\"n\":");
    assert_eq!(job.rows(), ["1"]);
    assert_eq!(job.positions.len(), 1);

    let folder = TestFolder::new();
    let mut run = recurring().start(&[folder.write("a.jsonl", lines([1, 2]))], &Vec::new()).unwrap();
    run.drain().unwrap();
    let (id, decoded) = &run.decoded[0];
    folder.remove("a.jsonl");
    let refused =
        recurring().resume(&folder.location(""), &mut vec![(id.clone(), decoded.origin.position_after(1))]);
    assert_mentions(&refused.unwrap_err(), &["a.jsonl is gone"]);
}

#[test]
fn another_spelling_of_the_path_is_the_same_input() {
    let mut job = RecurringRun::after("data/a.jsonl", lines([1]));
    job.folder.append("data/a.jsonl", lines([2]));
    let rows =
        recurring().resume(&job.folder.location("data/../data/*.jsonl"), &mut job.positions).unwrap().rows;
    assert_eq!(rows, ["2"]);
}

/// Bytes that this thread has read from files.
#[cfg(target_os = "linux")]
fn bytes_read() -> Option<usize> {
    fs::read_to_string("/proc/thread-self/io").ok()?.lines().next()?.strip_prefix("rchar: ")?.parse().ok()
}

#[cfg(target_os = "linux")]
#[test]
fn resuming_seeks() {
    let (folder, text) = (TestFolder::new(), lines(0..100_000));
    let (setup, location) = (Setup::new("n:int64"), folder.write("a.jsonl", &text));
    let mut run = setup.start(std::slice::from_ref(&location), &Vec::new()).unwrap();
    run.drain().unwrap();
    let (id, last) = run.decoded.last().unwrap();
    let mut positions = vec![(id.clone(), last.origin.position_after(last.batch.num_rows() - 1))];
    let before = bytes_read();
    assert_eq!(setup.resume(&location, &mut positions).unwrap().rows, ["99999"]);
    if let (Some(before), Some(after)) = (before, bytes_read()) {
        assert!(after - before < text.len() / 50, "{} bytes were read", after - before);
    }
}
