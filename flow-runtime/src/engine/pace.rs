//! How many records to take at once, so that the work ends in a given time however slow handlers are.
//!
//! Nothing is known of a handler at first, so the number starts small and follows the time that is measured.

/// Few records say little about the rest, so the next lot is at most this many times larger than the last.
const GROWTH: usize = 4;

/// The size of a lot of records.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    records: usize,
    least: usize,
}

impl Pace {
    /// `least` is how many records are handled side by side, so that fewer would take no less time.
    pub(crate) fn new(least: usize) -> Self {
        Self { records: least, least }
    }

    pub(crate) fn records(self) -> usize {
        self.records
    }

    /// How many records make this share of a lot.
    pub(crate) fn records_in(self, share: f64) -> usize {
        ((self.records as f64 * share).ceil() as usize).max(self.least)
    }

    /// Takes note that `taken` records were handled, and that a whole lot would have taken `load` times the time allowed.
    pub(crate) fn observe(&mut self, taken: usize, load: f64) {
        let fitting = (self.records as f64 / load) as usize;
        self.records = fitting.clamp(self.least, self.records.max(taken.saturating_mul(GROWTH)));
    }
}

#[cfg(test)]
mod tests {
    use super::Pace;

    #[test]
    fn a_lot_grows_by_what_was_measured_and_shrinks_at_once() {
        let mut pace = Pace::new(10);
        let mut next = |taken, load| {
            pace.observe(taken, load);
            pace.records()
        };
        assert_eq!(
            [next(10, 0.0), next(1, 0.0), next(40, 0.5), next(80, 4.0), next(20, 100.0)],
            [40, 40, 80, 20, 10]
        );
    }
}
