//! What a run shows when standard error is a terminal.

use std::fs::File;
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

use crate::support::{JOIN, PATIENCE, PROBE, Sandbox};

/// All that the command has written to its terminal by the time that `text` shows, or that it ends.
fn screen_until(mut command: Command, text: &str) -> String {
    let controller = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&controller).and_then(|()| pty::unlockpt(&controller)).unwrap();
    let name = pty::ptsname(&controller, Vec::new()).unwrap();
    let terminal =
        rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
    let mut child = command.env("TERM", "xterm").stdin(Stdio::null()).stderr(terminal).spawn().unwrap();
    drop(command);

    let (sender, chunks) = mpsc::channel();
    thread::spawn(move || {
        let (mut controller, mut buffer) = (File::from(controller), [0; 4096]);
        while let Ok(bytes @ 1..) = controller.read(&mut buffer) {
            let _ = sender.send(buffer[..bytes].to_vec());
        }
    });
    let (mut screen, deadline) = (Vec::new(), Instant::now() + PATIENCE);
    while !String::from_utf8_lossy(&screen).contains(text)
        && let Ok(chunk) = chunks.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        screen.extend(chunk);
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    let screen = String::from_utf8_lossy(&screen).into_owned();
    assert!(screen.contains(text), "no {text:?} in {screen:?}");
    screen
}

/// Whether it has an escape sequence that ends in `m`, as opposed to those that move the cursor.
fn is_styled(screen: &str) -> bool {
    let mut sequences = screen.split("\u{1b}[").skip(1);
    sequences.any(|sequence| sequence.chars().find(char::is_ascii_alphabetic) == Some('m'))
}

#[test]
fn a_followed_run_has_a_live_line_in_colour_unless_that_is_turned_off() {
    let sandbox = Sandbox::with_sample();
    let screen = |no_color: &str| {
        let mut command = sandbox.command(JOIN, "run -i hit=hit.csv -i action=action.csv --follow");
        command.env("NO_COLOR", no_color);
        screen_until(command, "watermark 1970-01-01T00:16:37Z, lag ")
    };
    let live = screen("");
    let line = live.split(['\r', '\n']).find(|line| line.contains("watermark")).unwrap();
    assert!(is_styled(line) && !line.contains("note:"), "{live:?}");
    assert!(!is_styled(&screen("1")));
}

#[test]
fn a_finite_run_has_a_bar() {
    let sandbox = Sandbox::new();
    let rows: String = (1..300_000).map(|row| format!("k{row},{row},pass\n")).collect();
    sandbox.write("orders.csv", format!("id,time,act\n{rows}last,300000,hang\n"));
    screen_until(sandbox.command(PROBE, "run -i order=orders.csv"), "% ");
}
