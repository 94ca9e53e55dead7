//! Accumulators that keep the values at one end of an order.

use super::Merge;
use crate::{FlowRow, Timestamp};

/// A NaN is above every number, as it is in SQL, so that results do not depend on where it comes.
#[inline]
fn is_above<T: PartialOrd>(value: &T, other: &T) -> bool {
    value.partial_cmp(other).map_or_else(|| other.partial_cmp(other).is_some(), |order| order.is_gt())
}

macro_rules! extreme {
    ($(#[$doc:meta])* $name:ident, |$new:ident, $kept:ident| $replaces:expr) => {
        $(#[$doc])*
        #[derive(FlowRow, Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name<T>(Option<T>);

        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self(None)
            }
        }

        impl<T: PartialOrd + Clone> $name<T> {
            /// Adds a value.
            #[inline]
            pub fn add(&mut self, value: T) {
                if self.yields_to(&value) {
                    self.0 = Some(value);
                }
            }

            /// The value, if there was any.
            #[inline]
            #[must_use]
            pub fn get(&self) -> Option<T> {
                self.0.clone()
            }

            #[inline]
            fn yields_to(&self, $new: &T) -> bool {
                self.0.as_ref().is_none_or(|$kept| $replaces)
            }
        }

        impl<T: PartialOrd + Clone> Merge for $name<T> {
            #[inline]
            fn merge(&mut self, other: &Self) {
                if other.0.as_ref().is_some_and(|value| self.yields_to(value)) {
                    self.0.clone_from(&other.0);
                }
            }
        }
    };
}

extreme! {
    /// The least value. It is a nullable column of its type. A NaN is above every number.
    Min, |new, kept| is_above(kept, new)
}

extreme! {
    /// The greatest value. It is a nullable column of its type. A NaN is above every number.
    Max, |new, kept| is_above(new, kept)
}

macro_rules! by_time {
    ($(#[$doc:meta])* $name:ident, |$new:ident, $kept:ident| $replaces:expr) => {
        $(#[$doc])*
        #[derive(FlowRow, Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name<T>(Option<(Timestamp, T)>);

        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self(None)
            }
        }

        impl<T: Clone> $name<T> {
            /// Adds the value of a row with that event time, which is a `Timestamp` or a `UnixTime`.
            #[inline]
            pub fn add(&mut self, time: impl Into<Timestamp>, value: T) {
                let time = time.into();
                if self.yields_to(time) {
                    self.0 = Some((time, value));
                }
            }

            /// The value, if there was any.
            #[inline]
            #[must_use]
            pub fn get(&self) -> Option<T> {
                self.0.as_ref().map(|(_, value)| value.clone())
            }

            #[inline]
            fn yields_to(&self, $new: Timestamp) -> bool {
                self.0.as_ref().is_none_or(|&($kept, _)| $replaces)
            }
        }

        impl<T: Clone> Merge for $name<T> {
            #[inline]
            fn merge(&mut self, other: &Self) {
                if other.0.as_ref().is_some_and(|&(time, _)| self.yields_to(time)) {
                    self.0.clone_from(&other.0);
                }
            }
        }
    };
}

by_time! {
    /// The value with the earliest event time. Of equal times, it is the one that was added first.
    First, |new, kept| new < kept
}

by_time! {
    /// The value with the latest event time. Of equal times, it is the one that was added last.
    Last, |new, kept| new >= kept
}

/// The `N` greatest values. It is a list column. A tuple ranks by its first part: `Top<(u64, String), 10>`.
#[derive(FlowRow, Clone, Debug, PartialEq, Eq)]
pub struct Top<T, const N: usize>(Vec<T>);

impl<T, const N: usize> Default for Top<T, N> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: PartialOrd, const N: usize> Top<T, N> {
    /// Adds a value.
    #[inline]
    pub fn add(&mut self, value: T) {
        if self.admits(&value) {
            self.0.truncate(N - 1);
            self.0.insert(self.0.partition_point(|kept| !is_above(&value, kept)), value);
        }
    }

    /// At most `N` values, the greatest first.
    #[inline]
    #[must_use]
    pub fn get(&self) -> &[T] {
        // A value that was stored under a greater `N` has more.
        &self.0[..self.0.len().min(N)]
    }

    #[inline]
    fn admits(&self, value: &T) -> bool {
        N > 0 && self.0.get(N - 1).is_none_or(|least| is_above(value, least))
    }
}

impl<T: PartialOrd + Clone, const N: usize> Merge for Top<T, N> {
    fn merge(&mut self, other: &Self) {
        for value in other.get() {
            if !self.admits(value) {
                break;
            }
            self.add(value.clone());
        }
    }
}

impl<T, const N: usize> IntoIterator for Top<T, N> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(mut self) -> Self::IntoIter {
        self.0.truncate(N);
        self.0.into_iter()
    }
}

/// All the values that have the greatest score, in the order in which they were added. A NaN is above every number.
#[derive(FlowRow, Clone, Debug, PartialEq, Eq)]
pub struct ArgMax<S, T>(Option<S>, Vec<T>);

impl<S, T> Default for ArgMax<S, T> {
    fn default() -> Self {
        Self(None, Vec::new())
    }
}

impl<S: PartialOrd, T> ArgMax<S, T> {
    /// Adds a value, which is made only if no greater score is known.
    #[inline]
    pub fn add(&mut self, score: S, value: impl FnOnce() -> T) {
        if self.admits(score) {
            self.1.push(value());
        }
    }

    /// The values. There are several if their scores are equal.
    #[inline]
    #[must_use]
    pub fn get(&self) -> &[T] {
        &self.1
    }

    /// Drops the values that this score beats, and says whether it is now the greatest.
    #[inline]
    fn admits(&mut self, score: S) -> bool {
        if let Some(kept) = self.0.as_ref().filter(|kept| !is_above(&score, kept)) {
            return !is_above(kept, &score);
        }
        self.0 = Some(score);
        self.1.clear();
        true
    }
}

impl<S: PartialOrd + Clone, T: Clone> Merge for ArgMax<S, T> {
    fn merge(&mut self, other: &Self) {
        if other.0.clone().is_some_and(|score| self.admits(score)) {
            self.1.extend_from_slice(&other.1);
        }
    }
}

impl<S, T> IntoIterator for ArgMax<S, T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.1.into_iter()
    }
}
