//! An event time in the four bytes that a stored timer has for it.

/// Unix seconds. Every valid event time fits, as the latest is in the year 2100.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EventTime(pub u32);

impl EventTime {
    /// It is later than every valid event time.
    pub(crate) const MAX: Self = Self(u32::MAX);

    /// A time that does not fit becomes [`Self::MAX`], and never wraps around to an early one.
    #[inline(always)]
    pub(crate) fn from_seconds(seconds: u64) -> Self {
        u32::try_from(seconds).map_or(Self::MAX, Self)
    }

    #[inline(always)]
    pub(crate) fn seconds(self) -> u64 {
        self.0.into()
    }
}
