//! Runs the real binaries, each test in a directory of its own.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

/// The wait-click-join example.
pub const JOIN: &str = env!("CARGO_BIN_EXE_join");
/// `apps/probe.rs`.
pub const PROBE: &str = env!("CARGO_BIN_EXE_probe");

pub const JOIN_SPEC: &str = include_str!("../../../examples/wait-click-join/pipeline.yson");
pub const HIT_HEADER: &str = "hit_id,hit_time,hit_payload\n";
pub const ACTION_HEADER: &str = "hit_id,hit_time,is_click,action_time\n";
/// What the join makes of the example's data, as sorted CSV rows.
pub const SAMPLE_JOINED: [&str; 3] = [
    "clicked,1000,true,1001,1006,/shoes",
    "clicked-too-late,1007,false,1008,0,/coats",
    "shown,1002,false,1003,0,/hats",
];

/// It only turns a hang into a failure, so it is far longer than anything should take.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With the example's `hit.csv` and `action.csv`.
    pub fn with_sample() -> Self {
        let sandbox = Self::new();
        sandbox.write("hit.csv", include_str!("../../../examples/wait-click-join/data/hit.csv"));
        sandbox.write("action.csv", include_str!("../../../examples/wait-click-join/data/action.csv"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Makes the directories too.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn append(&self, name: &str, text: &str) {
        File::options().append(true).open(self.path(name)).unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The sorted names in a directory, hidden ones too. One that does not exist has none.
    pub fn list(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The sorted lines, less the headers, of a CSV file or of a directory's visible files.
    pub fn csv_rows(&self, name: &str) -> Vec<String> {
        let visible = self.list(name).into_iter().filter(|file| !file.starts_with(['.', '_']));
        let files = visible
            .map(|file| format!("{name}/{file}"))
            .chain(self.path(name).is_file().then(|| name.into()));
        let mut rows: Vec<_> = files.flat_map(|file| csv_rows(&self.read(&file))).collect();
        rows.sort();
        rows
    }

    /// `arguments` are split at white space.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        for setting in [
            "RUST_LOG",
            "RUST_BACKTRACE",
            "NO_COLOR",
            "CLICOLOR_FORCE",
            "YT_FLOW_MODE",
            "YT_FLOW_BIN",
            "YT_FLOW_COMPANION_CONFIG",
            "FLOW_COMPANION_LISTEN",
        ] {
            command.env_remove(setting);
        }
        command
    }

    pub fn start(&self, program: &str, arguments: &str) -> Running {
        Running::start(&mut self.command(program, arguments))
    }

    pub fn run(&self, program: &str, arguments: &str) -> Outcome {
        self.start(program, arguments).wait()
    }
}

/// The sorted lines after the header.
pub fn csv_rows(text: &str) -> Vec<String> {
    let mut rows: Vec<_> = text.lines().skip(1).map(str::to_owned).collect();
    rows.sort();
    rows
}

/// A process, which is killed if it is dropped.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::piped()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// Dropping it ends the input.
    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn stdout(&self) -> String {
        text_of(self.stdout.path())
    }

    pub fn stderr(&self) -> String {
        text_of(self.stderr.path())
    }

    /// Fails if the process ends before `ready` holds.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut ready: impl FnMut(&Self) -> bool) {
        let started = Instant::now();
        loop {
            let ended = self.child.try_wait().unwrap().is_some();
            if ready(self) {
                return;
            }
            assert!(
                !ended && started.elapsed() < PATIENCE,
                "never saw {what}:\n{}{}",
                self.stdout(),
                self.stderr()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub fn wait_to_say(&mut self, text: &str) {
        self.wait_until(text, |running| running.stderr().contains(text));
    }

    /// `name` is such as `TERM` or `KILL`.
    pub fn signal(&self, name: &str) {
        let command = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let started = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return Outcome { status, stdout: self.stdout(), stderr: self.stderr() };
            }
            assert!(started.elapsed() < PATIENCE, "it never ended:\n{}", self.stderr());
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn stop(self) -> Outcome {
        self.signal("TERM");
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn text_of(path: &Path) -> String {
    let mut bytes = Vec::new();
    File::open(path).unwrap().read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}", self.stderr);
        self
    }

    /// Standard error has the text, if runs of white space count as one space.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(squeezed(&self.stderr).contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!squeezed(&self.stderr).contains(text), "{text:?} is in:\n{}", self.stderr);
        self
    }

    /// As [`says`](Self::says), for standard output.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(squeezed(&self.stdout).contains(text), "no {text:?} in:\n{}", self.stdout);
        self
    }
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
