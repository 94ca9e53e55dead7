//! Counting distinct values.

use std::hash::Hash;

use foldhash::HashSet;

use super::Merge;
use crate::FlowRow;

/// The distinct values, all of which it keeps, so that their count is exact. It is a list column, in order.
#[derive(FlowRow, Clone, Debug)]
pub struct Distinct<T>(HashSet<T>);

/// What [`Distinct::add`] takes: the value itself, or borrowed text, which is copied only if it is new.
pub trait DistinctValue<T> {
    #[doc(hidden)]
    fn add_to(self, distinct: &mut Distinct<T>);
}

impl<T: Eq + Hash> DistinctValue<T> for T {
    #[inline]
    fn add_to(self, distinct: &mut Distinct<T>) {
        distinct.0.insert(self);
    }
}

impl DistinctValue<String> for &str {
    #[inline]
    fn add_to(self, distinct: &mut Distinct<String>) {
        if !distinct.0.contains(self) {
            distinct.0.insert(self.to_owned());
        }
    }
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self(HashSet::default())
    }
}

impl<T: Ord + Hash> Distinct<T> {
    /// Adds a value.
    #[inline]
    pub fn add(&mut self, value: impl DistinctValue<T>) {
        value.add_to(self);
    }

    /// How many distinct values there were.
    #[inline]
    #[must_use]
    pub fn get(&self) -> u64 {
        self.0.len() as u64
    }

    /// The values, in ascending order.
    #[must_use]
    pub fn values(&self) -> Vec<&T> {
        let mut values = Vec::from_iter(&self.0);
        values.sort_unstable();
        values
    }
}

impl<T: Eq + Hash> PartialEq for Distinct<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Eq + Hash + Clone> Merge for Distinct<T> {
    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }
}
