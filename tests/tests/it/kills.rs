//! The real binary, killed at random moments.

use std::fmt::Write;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::{ACTION_HEADER, HIT_HEADER, JOIN, Sandbox};

/// Returns the rows that the join should give.
fn write_input(sandbox: &Sandbox, rng: &mut Rng) -> Vec<String> {
    let (mut hits, mut actions, mut joined) = (HIT_HEADER.to_owned(), ACTION_HEADER.to_owned(), Vec::new());
    for id in 0..30_000 {
        let time = 1000 + id / 200;
        writeln!(hits, "{id},{time},/page/{id}").unwrap();
        let (show, click) =
            (rng.bool().then(|| time + rng.u64(..5)), rng.bool().then(|| time + rng.u64(..9)));
        for (is_click, at) in [(false, show), (true, click)] {
            at.iter().for_each(|at| writeln!(actions, "{id},{time},{is_click},{at}").unwrap());
        }
        joined.extend(
            show.map(|show| {
                format!("{id},{time},{},{show},{},/page/{id}", click.is_some(), click.unwrap_or(0))
            }),
        );
    }
    sandbox.write("hit.csv", hits);
    sandbox.write("action.csv", actions);
    joined.sort();
    joined
}

#[test]
fn the_join_ends_with_every_row_once_however_it_is_killed() {
    let (sandbox, mut rng) = (Sandbox::new(), Rng::with_seed(9));
    let expected = write_input(&sandbox, &mut rng);
    let arguments = |trial: usize, workers: usize| {
        format!(
            "run --input hit=hit.csv --input action=action.csv --output joined_action=csv:out{trial}/ \
             --state state{trial} --checkpoint-interval 5ms --workers {workers}"
        )
    };
    let started = Instant::now();
    sandbox.run(JOIN, &arguments(0, 2)).exits(0);
    let undisturbed = started.elapsed();
    assert!(sandbox.csv_rows("out0") == expected);

    let mut kills_under_way = 0;
    for trial in 1.. {
        for attempt in 1.. {
            let running = sandbox.start(JOIN, &arguments(trial, rng.usize(1..=5)));
            std::thread::sleep(undisturbed.mul_f64(rng.f64() / 4.0) + Duration::from_millis(attempt));
            running.signal("KILL");
            let outcome = running.wait();
            if outcome.status.code().is_some() {
                outcome.exits(0);
                break;
            }
            kills_under_way += usize::from(!sandbox.csv_rows(&format!("out{trial}")).is_empty());
        }
        assert!(sandbox.csv_rows(&format!("out{trial}")) == expected, "trial {trial}");
        assert!(sandbox.list(&format!("out{trial}")).iter().all(|name| !name.starts_with('.')));
        if kills_under_way >= 15 {
            break;
        }
    }
}
