//! Counting distinct values.

use std::borrow::Borrow;
use std::hash::Hash;

use flow_core::row::RowError;
use flow_core::row::value::tracked::{Baseline, TRACKED_FROM, Tracked, VisitTracked};
use flow_core::row::value::{As, ListItem, Read, Value};
use flow_core::schema::TypeInfo;
use foldhash::HashSet;

use super::Merge;
use crate::into_key::IntoKey;

/// The distinct values, all of which it keeps, so that their count is exact. It is a list column, in order.
///
/// Of a large one in a state or a window, a checkpoint writes only the new values.
#[derive(Debug)]
pub struct Distinct<T> {
    values: HashSet<T>,
    /// The values that have come since a checkpoint. They are never more than all values.
    added: Option<Box<(Baseline, HashSet<T>)>>,
}

impl<T: Eq + Hash + Clone> Distinct<T> {
    /// Most values are repeats, and looking one up takes less than inserting it.
    #[inline(always)]
    fn insert(&mut self, value: T) {
        if !self.values.contains(&value) {
            self.insert_new(value);
        }
    }

    #[inline(never)]
    fn insert_new(&mut self, value: T) {
        if let Some(added) = &mut self.added {
            added.1.insert(value.clone());
        }
        self.values.insert(value);
    }
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self { values: HashSet::default(), added: None }
    }
}

impl<T: Clone> Clone for Distinct<T> {
    fn clone(&self) -> Self {
        Self { values: self.values.clone(), added: None }
    }
}

impl<T: Ord + Hash> Distinct<T> {
    /// Adds a value.
    #[inline]
    pub fn add<Q: Eq + Hash + ?Sized>(&mut self, value: impl IntoKey<T, Borrowed = Q>)
    where
        T: Borrow<Q> + Clone,
    {
        if !value.borrowed().is_some_and(|value| self.values.contains(value)) {
            self.insert(value.into_key());
        }
    }

    /// How many distinct values there were.
    #[inline]
    #[must_use]
    pub fn get(&self) -> u64 {
        self.values.len() as u64
    }

    /// The values, in ascending order.
    #[must_use]
    pub fn values(&self) -> Vec<&T> {
        let mut values = Vec::from_iter(&self.values);
        values.sort_unstable();
        values
    }
}

impl<T: Eq + Hash> PartialEq for Distinct<T> {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl<T: Eq + Hash + Clone> Merge for Distinct<T> {
    fn merge(&mut self, other: &Self) {
        match self.added {
            Some(_) => other.values.iter().for_each(|value| self.insert(value.clone())),
            None => self.values.merge(&other.values),
        }
    }
}

impl<T> Tracked for Distinct<T> {
    fn size(&self) -> usize {
        self.values.len()
    }

    fn is_map(&self) -> bool {
        false
    }

    fn baseline(&mut self) -> Option<&mut Baseline> {
        self.added.as_mut().map(|added| &mut added.0)
    }

    fn restart(&mut self, baseline: Baseline) {
        self.added = Some(Box::new((baseline, HashSet::default())));
    }
}

impl<T> ListItem for Distinct<T> {}

impl<T: Ord + Hash + Value<As<K>>, K> Value<As<K>> for Distinct<T> {
    const TYPE: TypeInfo<'static> = <HashSet<T> as Value<As<K>>>::TYPE;
    type Reader = <HashSet<T> as Value<As<K>>>::Reader;
    type Builder = <HashSet<T> as Value<As<K>>>::Builder;

    fn append(builder: &mut Self::Builder, distinct: &Self) -> Result<(), RowError> {
        let patch = distinct.added.as_ref().filter(|added| added.0.is_patch);
        <HashSet<T> as Value<As<K>>>::append(builder, patch.map_or(&distinct.values, |added| &added.1))
    }

    #[inline]
    fn tracked(distinct: &mut Self, visit: VisitTracked<'_>) {
        if distinct.values.len() >= TRACKED_FROM {
            visit(distinct, Vec::new());
        }
    }
}

impl<'r, T: Ord + Hash + Read<'r, As<K>>, K> Read<'r, As<K>> for Distinct<T> {
    fn read(reader: &'r Self::Reader, row: usize) -> Result<Self, RowError> {
        Ok(Self { values: <HashSet<T> as Read<'r, As<K>>>::read(reader, row)?, added: None })
    }
}
