//! The states that hold many entries for one key.

use std::borrow::Borrow;
use std::ops::RangeBounds;
use std::{fmt, mem};

use flow_core::check::{ParamKind, ParamType};
use flow_core::const_text::ConstText;
use flow_core::row::FlowRow;
use flow_core::schema::RowInfo;
use flow_core::state::CollectionKind;

use super::param::{Describe, Param, Sealed};
use crate::into_key::IntoKey;
use crate::operator::collection::{
    BoundCollection, CollectionAccess, CollectionColumn, CollectionKey, CollectionValue, StoredCollection,
    default_name,
};
use crate::operator::{Call, Cause, Hook};

/// A sorted map for the current key. A checkpoint writes the entries that changed.
///
/// `K` and `V` are column or row types that own their data, and `MapState<K, ()>` is a set. The state is named after its
/// types, as `uint64_bid_map` is, unless the parameter has `#[flow(state = "…")]`. With `#[flow(ttl = "24h")]`, each entry
/// expires that long after its latest write, and every method that returns `&mut V` is a write.
///
/// ```
/// # use flow_runtime::prelude::*;
/// # #[derive(FlowRow)] struct View<'a> { user: u64, page: &'a str }
/// #[computation(id = "history", key = user, spec = false)]
/// fn on_view(view: Message<View>, #[flow(state = "pages", ttl = "7d")] mut pages: MapState<String, u64>) {
///     *pages.get_or_default(view.page) += 1;
/// }
/// ```
pub struct MapState<'a, K, V>(CollectionAccess<'a, K, V>);

impl<K: Ord + Clone, V> MapState<'_, K, V> {
    /// The value of a key.
    #[inline]
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.0.get(key)
    }

    /// The value of a key, to change in place.
    #[inline]
    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.0.get_mut(key)
    }

    /// The value of a key, to change in place; a key that has none gets the default.
    #[inline]
    pub fn get_or_default<Q: Ord + ?Sized>(&mut self, key: impl IntoKey<K, Borrowed = Q>) -> &mut V
    where
        K: Borrow<Q>,
        V: Default,
    {
        match key.borrowed().filter(|key| self.contains_key(key)) {
            Some(key) => self.get_mut(key).expect("the key was just found"),
            None => self.0.get_or_insert_with(key.into_key(), V::default),
        }
    }

    /// Whether a key has a value.
    #[inline]
    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.get(key).is_some()
    }

    /// Sets the value of a key, and returns the former one.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let mut value = Some(value);
        let place = self.0.get_or_insert_with(key, || value.take().expect("a value is made once"));
        value.map(|value| mem::replace(place, value))
    }

    /// Removes the value of a key, and returns it.
    #[inline]
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.0.remove(key)
    }

    /// The entries whose keys are in a range, in key order. A range that ends before its start has none.
    #[inline]
    pub fn range<Q: Ord + ?Sized>(
        &self,
        range: impl RangeBounds<Q>,
    ) -> impl DoubleEndedIterator<Item = (&K, &V)>
    where
        K: Borrow<Q>,
    {
        self.0.range(range)
    }

    /// The entries, in key order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.0.iter()
    }

    /// How many entries there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no entry.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes all entries.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// As [`MapState::iter`], which saves an allocation.
impl<'a, K: Ord + Clone, V> IntoIterator for &'a MapState<'_, K, V> {
    type Item = (&'a K, &'a V);
    type IntoIter = Box<dyn DoubleEndedIterator<Item = Self::Item> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}

/// A list for the current key, in the order of arrival. A checkpoint writes the items that came and went.
///
/// `T` is a column or row type that owns its data. The state is named after it, as `bid_list` is, unless the parameter
/// has `#[flow(state = "…")]`. With `#[flow(ttl = "24h")]`, each item expires that long after the row that pushed it.
pub struct ListState<'a, T>(CollectionAccess<'a, u64, T>);

impl<T> ListState<'_, T> {
    /// Adds an item at the end.
    #[inline]
    pub fn push(&mut self, item: T) {
        let next = self.0.iter().next_back().map_or(0, |(last, _)| last + 1);
        self.0.get_or_insert_with(next, || item);
    }

    /// Removes the first item, and returns it.
    #[inline]
    pub fn pop_front(&mut self) -> Option<T> {
        self.0.pop_first()
    }

    /// The item that came first.
    #[inline]
    pub fn first(&self) -> Option<&T> {
        self.iter().next()
    }

    /// The item that came last.
    #[inline]
    pub fn last(&self) -> Option<&T> {
        self.iter().next_back()
    }

    /// The items, from the first to the last.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.0.iter().map(|(_, item)| item)
    }

    /// How many items there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no item.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes all items.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// As [`ListState::iter`], which saves an allocation.
impl<'a, T> IntoIterator for &'a ListState<'_, T> {
    type Item = &'a T;
    type IntoIter = Box<dyn DoubleEndedIterator<Item = &'a T> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}

impl<K: Ord + Clone + fmt::Debug, V: fmt::Debug> fmt::Debug for MapState<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<T: fmt::Debug> fmt::Debug for ListState<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

const fn stored_row<K: CollectionKey, V: CollectionValue>(
    type_name: &'static str,
    name: &'static ConstText,
) -> RowInfo<'static> {
    RowInfo { type_name, snake_name: name.as_str(), ..*StoredCollection::<K, V>::INFO }
}

const fn name<K: CollectionValue, V: CollectionValue>(kind: &str) -> ConstText {
    let mut name = ConstText::new();
    default_name::<V>(default_name::<K>(&mut name)).push(kind);
    name
}

impl<K, V> Sealed for MapState<'_, K, V> {}

impl<K: CollectionKey, V: CollectionValue> Describe for MapState<'_, K, V> {
    const INFO: ParamType<'static> = ParamType {
        collection: Some(CollectionKind::Map),
        ..ParamType::new(
            ParamKind::State,
            Some(const { &stored_row::<K, V>("MapState", const { &name::<K, V>("map") }) }),
        )
    };
    const HOOK: Hook = Hook::State(CollectionColumn::<K, V>::boxed);
}

impl<K: CollectionKey, V: CollectionValue> Param for MapState<'_, K, V> {
    type Bound<'c> = BoundCollection<'c, K, V>;
    type Item<'a> = MapState<'a, K, V>;

    fn bind<'c>(call: &'c Call<'c>, position: usize) -> Self::Bound<'c> {
        BoundCollection::new(call, position)
    }

    #[inline(always)]
    fn item<'a>(bound: &'a mut Self::Bound<'_>, cause: Cause) -> MapState<'a, K, V> {
        MapState(bound.access(cause))
    }
}

impl<T> Sealed for ListState<'_, T> {}

impl<T: CollectionValue> Describe for ListState<'_, T> {
    const INFO: ParamType<'static> = ParamType {
        collection: Some(CollectionKind::List),
        ..ParamType::new(
            ParamKind::State,
            Some(const { &stored_row::<u64, T>("ListState", const { &name::<(), T>("list") }) }),
        )
    };
    const HOOK: Hook = Hook::State(CollectionColumn::<u64, T>::boxed);
}

impl<T: CollectionValue> Param for ListState<'_, T> {
    type Bound<'c> = BoundCollection<'c, u64, T>;
    type Item<'a> = ListState<'a, T>;

    fn bind<'c>(call: &'c Call<'c>, position: usize) -> Self::Bound<'c> {
        BoundCollection::new(call, position)
    }

    #[inline(always)]
    fn item<'a>(bound: &'a mut Self::Bound<'_>, cause: Cause) -> ListState<'a, T> {
        ListState(bound.access(cause))
    }
}
