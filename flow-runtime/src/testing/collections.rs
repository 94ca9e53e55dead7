//! Reading a `MapState` or a `ListState`, which both harnesses do through their `state_of`.

use std::collections::BTreeMap;

use super::{TestComputation, TestPipeline};
use crate::operator::collection::{CollectionKey, CollectionValue, StoredCollection};
use crate::row::Payload;

macro_rules! collection_readers {
    ($($harness:ty),*) => {$(
        impl $harness {
            /// A key's entries of a `MapState`.
            #[track_caller]
            #[must_use]
            pub fn map_of<K: CollectionKey, V: CollectionValue>(
                &self,
                state: &str,
                key: impl Payload,
            ) -> BTreeMap<K, V> {
                self.state_of::<StoredCollection<K, V>>(state, key).unwrap_or_default().entries.into_map()
            }

            /// A key's items of a `ListState`.
            #[track_caller]
            #[must_use]
            pub fn list_of<T: CollectionValue>(&self, state: &str, key: impl Payload) -> Vec<T> {
                self.map_of::<u64, T>(state, key).into_values().collect()
            }
        }
    )*};
}

collection_readers!(TestComputation, TestPipeline);
