//! The pending timers of one job.

use fastrand::Rng;

use crate::computation::{Computation, flag, names, seconds, text};
use crate::job::Input;
use crate::watermarks::Watermarks;

/// They are kept in the order in which a worker hands them out: by trigger, and then by id.
#[derive(Default)]
pub struct Timers(pub Vec<Input>);

impl Timers {
    /// Merging equal timers is not guaranteed, so some stay apart, and some come twice though they were set once.
    pub fn add(&mut self, computation: &Computation, timer: Input, rng: &mut Rng) {
        if flag(&computation.spec, &["timer_streams", &timer.stream, "deduplicate_equal_timestamps"], true) {
            let is_equal = |it: &&mut Input| {
                it.trigger == timer.trigger && it.key == timer.key && it.stream == timer.stream
            };
            match self.0.iter_mut().find(is_equal) {
                Some(equal) if rng.u8(..4) > 0 => {
                    return equal.event_time = equal.event_time.min(timer.event_time);
                }
                None if rng.u8(..6) == 0 => {
                    self.insert(Input { id: format!("{}:again", timer.id), ..timer.clone() })
                }
                _ => {}
            }
        }
        self.insert(timer);
    }

    fn insert(&mut self, timer: Input) {
        self.0.insert(self.0.partition_point(|it| (it.trigger, &it.id) < (timer.trigger, &timer.id)), timer);
    }

    /// Takes out the first of those that are due.
    pub fn take(&mut self, computation: &Computation, watermarks: &Watermarks, limit: usize) -> Vec<Input> {
        let is_due = due(computation, watermarks);
        self.0.extract_if(.., |timer| is_due(timer)).take(limit).collect()
    }

    pub fn any_due(&self, computation: &Computation, watermarks: &Watermarks) -> bool {
        self.0.iter().any(due(computation, watermarks))
    }
}

fn due<'a>(computation: &'a Computation, watermarks: &Watermarks) -> impl Fn(&Input) -> bool + use<'a> {
    let reached = |stream: &String| {
        let spec = computation.spec.at(&["timer_streams", stream]).unwrap();
        if text(spec, &["time_type"]).is_some_and(|time| time != "event_time") {
            return watermarks.clock;
        }
        let key = ["streams_with_delays", "streams"].into_iter().find(|key| spec.at(&[key]).is_some());
        let watched = key.map_or_else(|| computation.parents[stream].clone(), |key| names(spec, &[key]));
        let delayed = |watched: &String| {
            let delay = seconds(spec, &["streams_with_delays", watched]);
            watermarks.of(computation, watched).saturating_sub(delay)
        };
        watched.iter().map(delayed).min().unwrap_or(u64::MAX)
    };
    let reached: Vec<_> = computation.timers.iter().map(|stream| (stream, reached(stream))).collect();
    move |timer| reached.iter().any(|&(stream, time)| *stream == timer.stream && timer.trigger <= Some(time))
}
