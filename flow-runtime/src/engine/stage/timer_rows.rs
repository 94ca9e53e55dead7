//! A running computation's timers as tables.

use arrow::array::RecordBatch;

use super::computation::Stage;
use crate::engine::batch::table_error;
use crate::error::Error;

/// The pending timers of one stream, in the order in which they would fire.
pub(crate) struct TimerRows {
    pub stream: String,
    pub keys: RecordBatch,
    pub triggers: Vec<u64>,
    pub event_times: Vec<u64>,
}

impl Stage {
    pub(crate) fn timer_rows(&self) -> Result<Vec<TimerRows>, Error> {
        let layout = &self.node().layout;
        let of_stream = |(stream, (name, _)): (usize, &(String, bool))| {
            let mut timers = Vec::new();
            for store in self.stores() {
                for slot in store.keys().live_slots() {
                    let key = store.keys().key(slot);
                    timers
                        .extend(store.timers_of(stream, slot).map(|(trigger, timer)| (trigger, timer, key)));
                }
            }
            timers.sort_by_key(|&(trigger, timer, _)| (trigger, timer.seq));
            let keys = layout.codec.decode(timers.iter().map(|&(.., key)| key).collect());
            Ok(TimerRows {
                stream: name.clone(),
                keys: keys.map_err(table_error)?,
                triggers: timers.iter().map(|&(trigger, ..)| trigger).collect(),
                event_times: timers.iter().map(|(_, timer, _)| timer.event_time.seconds()).collect(),
            })
        };
        layout.timers.iter().enumerate().map(of_stream).collect()
    }
}
