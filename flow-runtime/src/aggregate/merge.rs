//! Combining accumulators.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

/// An accumulator that can take in another. Sliding windows merge their panes with it, and sessions each other.
///
/// Merging into the `Default` value must give the same as `other`. `#[derive(Merge)]` merges a struct field by field.
/// A list is appended to, sets are united, and maps merge the values of each key.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say how two of its values are merged",
    label = "not `Merge`",
    note = "use a type of `flow_runtime::aggregate`, such as `Count`, `Sum<{Self}>` or `Max<{Self}>`, or implement \
            `Merge` by hand"
)]
pub trait Merge {
    /// Adds all that `other` has. Its rows are later in event time than those of `self`.
    fn merge(&mut self, other: &Self);
}

#[diagnostic::do_not_recommend]
impl<T: Merge + Clone> Merge for Option<T> {
    fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Some(own), Some(other)) => own.merge(other),
            (own @ None, _) => own.clone_from(other),
            (Some(_), None) => {}
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Clone> Merge for Vec<T> {
    fn merge(&mut self, other: &Self) {
        self.extend_from_slice(other);
    }
}

#[diagnostic::do_not_recommend]
impl<T: Ord + Clone> Merge for BTreeSet<T> {
    fn merge(&mut self, other: &Self) {
        self.extend(other.iter().cloned());
    }
}

#[diagnostic::do_not_recommend]
impl<T: Eq + Hash + Clone, S: BuildHasher> Merge for HashSet<T, S> {
    fn merge(&mut self, other: &Self) {
        for value in other {
            if !self.contains(value) {
                self.insert(value.clone());
            }
        }
    }
}

macro_rules! maps {
    ($([$($generics:tt)*] $map:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<V: Merge + Default, $($generics)*> Merge for $map {
            fn merge(&mut self, other: &Self) {
                for (key, value) in other {
                    match self.get_mut(key) {
                        Some(own) => own.merge(value),
                        None => self.entry(key.clone()).or_default().merge(value),
                    }
                }
            }
        }
    )*};
}

maps! {
    [K: Ord + Clone] BTreeMap<K, V>;
    [K: Eq + Hash + Clone, S: BuildHasher] HashMap<K, V, S>;
}
