//! Watermarks, and the one place where they advance.
//!
//! A source proposes the watermark of its streams after each step, and each computation then proposes those of its
//! outputs and timer streams. Both go through [`RoundWatermarks::advance`].

use std::time::Duration;

use flow_core::time::seconds_up;

use crate::engine::ids::{ByWatermark, WatermarkId};

/// The claim, in Unix seconds, that no row with an earlier event time is still to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Watermark(pub u64);

impl Watermark {
    /// Nothing is known yet.
    pub(crate) const START: Self = Self(0);
    /// No row at all is still to come.
    pub(crate) const END: Self = Self(u64::MAX);

    /// With no watermark to wait for, nothing is still to come.
    pub(crate) fn least(watermarks: impl IntoIterator<Item = Self>) -> Self {
        watermarks.into_iter().min().unwrap_or(Self::END)
    }

    pub(crate) fn delayed(self, delay: Duration) -> Self {
        if self == Self::END { self } else { Self(self.0.saturating_sub(seconds_up(delay))) }
    }
}

/// Every watermark before the first step of a round, and then after each step.
pub(crate) struct RoundWatermarks(ByWatermark<Vec<Watermark>>);

impl RoundWatermarks {
    pub(crate) fn new(start: &ByWatermark<Watermark>) -> Self {
        Self(start.map(|&watermark| vec![watermark]))
    }

    /// Adds a step in which no watermark moves until it is told to.
    pub(crate) fn add_step(&mut self) {
        self.0.iter_mut().for_each(|steps| steps.push(steps[steps.len() - 1]));
    }

    /// Sets a watermark after a step. It never goes back.
    pub(crate) fn advance(&mut self, id: impl Into<WatermarkId>, step: usize, to: Watermark) {
        let steps = &mut self.0[id.into()];
        steps[step + 1] = steps[step].max(to);
    }

    pub(crate) fn before(&self, id: impl Into<WatermarkId>, step: usize) -> Watermark {
        self.0[id.into()][step]
    }

    pub(crate) fn least_before(&self, ids: &[impl Into<WatermarkId> + Copy], step: usize) -> Watermark {
        Watermark::least(ids.iter().map(|&id| self.before(id, step)))
    }

    pub(crate) fn after_last_step(&self) -> ByWatermark<Watermark> {
        self.0.map(|steps| steps[steps.len() - 1])
    }
}
