//! Lists and dicts.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;

use super::kind::{self, Natural};
use super::optional::{finish_boxed, unboxed};
use super::text::Offsets;
use super::{ArrayShape, As, Builder, ListItem, Read, Reader, Value};
use crate::row::RowError;
use crate::schema::TypeInfo;

/// Reads lists whose items `R` reads.
pub struct ListReader<R> {
    offsets: OffsetBuffer<i32>,
    items: R,
}

impl<R> ListReader<R> {
    #[inline(always)]
    fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }
}

impl<R: Reader> Reader for ListReader<R> {
    fn new(array: &dyn Array) -> Result<Self, RowError> {
        let (offsets, items): (_, &dyn Array) = match array.as_map_opt() {
            Some(map) => (map.offsets(), map.entries()),
            None => (array.as_list().offsets(), array.as_list::<i32>().values()),
        };
        // A slice of lists still holds the items of the rows around it.
        let start = offsets[0];
        let items = items.slice(start as usize, (offsets[array.len()] - start) as usize);
        let offsets = offsets.clone().subtract(start);
        Ok(Self { items: R::new(&items).map_err(|error| error.in_items(&offsets))?, offsets })
    }
}

/// Builds lists whose items `B` builds.
pub struct ListBuilder<B> {
    offsets: Offsets,
    items: B,
}

impl<B> ListBuilder<B> {
    #[inline(always)]
    fn append<T>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        append: impl Fn(&mut B, T) -> Result<(), RowError>,
    ) -> Result<(), RowError> {
        self.append_items(items.len(), items, append)
    }

    /// Appends one list, which has exactly `len` items.
    #[inline(always)]
    pub fn append_items<T>(
        &mut self,
        len: usize,
        mut items: impl Iterator<Item = T>,
        append: impl Fn(&mut B, T) -> Result<(), RowError>,
    ) -> Result<(), RowError> {
        self.offsets.push(self.offsets.end() + len)?;
        items.try_for_each(|item| append(&mut self.items, item))
    }
}

impl<B: Builder> Builder for ListBuilder<B> {
    fn new(rows: usize) -> Self {
        Self { offsets: Offsets::new(rows), items: B::new(rows) }
    }

    #[inline]
    fn append_blank(&mut self) {
        self.offsets.push_empty();
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.offsets.bytes() + self.items.bytes()
    }

    fn truncate(&mut self, len: usize) {
        self.offsets.truncate(len);
        self.items.truncate(self.offsets.end());
    }

    fn finish(&mut self, shape: ArrayShape<'_>) -> ArrayRef {
        let (DataType::List(item) | DataType::Map(item, _)) = shape.data_type else {
            unreachable!("a list or a dict is a `List` or a `Map`")
        };
        let items = self.items.finish(shape.child(item.data_type(), self.offsets.end()));
        let (item, offsets) = (Arc::clone(item), self.offsets.finish(&shape));
        match shape.data_type {
            DataType::Map(..) => {
                Arc::new(MapArray::new(item, offsets, items.as_struct().clone(), shape.nulls, false))
            }
            _ => Arc::new(ListArray::new(item, offsets, items, shape.nulls)),
        }
    }
}

/// A hash table's own order changes from run to run, and output must not.
fn sorted<T, K: Ord>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> &K) -> std::vec::IntoIter<T> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable_by(|left, right| key(left).cmp(key(right)));
    items.into_iter()
}

macro_rules! lists {
    ($(
        [$($generics:tt)*] $list:ty, $item:ty, $kind:ty, |$value:ident| $iter:expr, |$items:ident| $collect:expr;
    )*) => {$(
        impl<$($generics)*> Value<As<$kind>> for $list
        where
            $item: Value<As<$kind>>,
        {
            const TYPE: TypeInfo<'static> = TypeInfo::List(&<$item as Value<As<$kind>>>::TYPE);
            type Reader = ListReader<<$item as Value<As<$kind>>>::Reader>;
            type Builder = ListBuilder<<$item as Value<As<$kind>>>::Builder>;

            #[inline]
            fn append(builder: &mut Self::Builder, $value: &Self) -> Result<(), RowError> {
                builder.append($iter, <$item as Value<As<$kind>>>::append)
            }
        }

        impl<'r, $($generics)*> Read<'r, As<$kind>> for $list
        where
            $item: Read<'r, As<$kind>>,
        {
            #[inline]
            fn read(reader: &'r Self::Reader, row: usize) -> Result<Self, RowError> {
                let $items = <$item as Read<'r, As<$kind>>>::read_range(&reader.items, reader.range(row))?;
                Ok($collect)
            }
        }
    )*};
}

lists! {
    [T: ListItem, K] Vec<T>, T, K, |list| list.iter(), |items| items;
    [] Vec<u8>, u8, kind::Uint8, |list| list.iter(), |items| items;
    [T: ListItem, K] Box<[T]>, T, K, |list| list.iter(), |items| items.into();
    [T, K] VecDeque<T>, T, K, |list| list.iter(), |items| items.into();
    [T: Ord, K] BTreeSet<T>, T, K, |set| set.iter(), |items| items.into_iter().collect();
    [T: Ord + Hash, S: BuildHasher + Default, K] HashSet<T, S>, T, K,
        |set| sorted(set.iter(), |item| *item), |items| items.into_iter().collect();
    [T: ListItem, K, const N: usize] [T; N], T, K, |list| list.iter(), |items| {
        let found = items.len();
        items.try_into().map_err(|_| RowError::expected(format_args!("a list of {N} items"), found))?
    };
}

/// The readers or the builders of a dict's keys and values.
pub struct DictEntries<K, V>(K, V);

impl<K: Reader, V: Reader> Reader for DictEntries<K, V> {
    fn new(array: &dyn Array) -> Result<Self, RowError> {
        let entries = array.as_struct();
        Ok(Self(unboxed(entries.column(0))?, V::new(entries.column(1))?))
    }
}

impl<K: Builder, V: Builder> Builder for DictEntries<K, V> {
    fn new(rows: usize) -> Self {
        Self(K::new(rows), V::new(rows))
    }

    fn append_blank(&mut self) {
        self.0.append_blank();
        self.1.append_blank();
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.0.bytes() + self.1.bytes()
    }

    fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
        self.1.truncate(len);
    }

    fn finish(&mut self, shape: ArrayShape<'_>) -> ArrayRef {
        let DataType::Struct(parts) = shape.data_type else { unreachable!("a map's entry is a struct") };
        let part = |index: usize| shape.child(parts[index].data_type(), shape.len);
        let columns = vec![finish_boxed(&mut self.0, part(0)), self.1.finish(part(1))];
        Arc::new(StructArray::new(parts.clone(), columns, None))
    }
}

macro_rules! dicts {
    ($([$($generics:tt)*] $dict:ty, |$value:ident| $iter:expr;)*) => {$(
        impl<$($generics)*> Value<As<Natural>> for $dict
        where
            K: Value<As<Natural>>,
            V: Value<As<Natural>>,
        {
            const TYPE: TypeInfo<'static> = TypeInfo::Dict(&K::TYPE, &V::TYPE);
            type Reader = ListReader<DictEntries<K::Reader, V::Reader>>;
            type Builder = ListBuilder<DictEntries<K::Builder, V::Builder>>;

            #[inline]
            fn append(builder: &mut Self::Builder, $value: &Self) -> Result<(), RowError> {
                builder.append($iter, |DictEntries(keys, values), (key, value)| {
                    K::append(keys, key)?;
                    V::append(values, value)
                })
            }
        }

        impl<'r, $($generics)*> Read<'r, As<Natural>> for $dict
        where
            K: Read<'r, As<Natural>>,
            V: Read<'r, As<Natural>>,
        {
            fn read(reader: &'r Self::Reader, row: usize) -> Result<Self, RowError> {
                let (mut dict, DictEntries(keys, values)) = (Self::default(), &reader.items);
                for entry in reader.range(row) {
                    if dict.insert(K::read(keys, entry)?, V::read(values, entry)?).is_some() {
                        return Err(RowError::new("the dict has one key twice, and a map would lose a value"));
                    }
                }
                Ok(dict)
            }
        }
    )*};
}

dicts! {
    [K: Ord, V] BTreeMap<K, V>, |map| map.iter();
    [K: Ord + Hash, V, S: BuildHasher + Default] HashMap<K, V, S>, |map| sorted(map.iter(), |(key, _)| *key);
}

impl<T> ListItem for Vec<T> {}
impl<T> ListItem for Box<[T]> {}
impl<T> ListItem for VecDeque<T> {}
impl<T> ListItem for BTreeSet<T> {}
impl<T, S> ListItem for HashSet<T, S> {}
impl<K, V> ListItem for BTreeMap<K, V> {}
impl<K, V, S> ListItem for HashMap<K, V, S> {}
