//! A collection as checkpoints and clusters keep it: a row with one list of entries.

use flow_core::const_text::ConstText;
use flow_core::row::RowError;
use flow_core::row::value::kind::Natural;
use flow_core::row::value::tracked::{TRACKED_FROM, VisitTracked};
use flow_core::row::value::{As, Builder, ListBuilder, ListReader, Read, Value};
use flow_core::schema::{SimpleType, TypeInfo};
use flow_core::time::{LATEST_EVENT_TIME, UnixTime};

use super::entries::{Collection, TimedValue};
use crate::FlowRow;

/// What a `MapState` or a `ListState` can hold.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept in a collection",
    label = "expected a column or row type that owns its data",
    note = "use a number, a `String`, a tuple or `()`, or put `#[derive(FlowRow)]` on a struct that owns its fields"
)]
pub trait CollectionValue: Send + 'static + for<'r> Read<'r, As<Natural>> {}

#[diagnostic::do_not_recommend]
impl<T: Send + 'static + for<'r> Read<'r, As<Natural>>> CollectionValue for T {}

/// What the keys of a `MapState` can be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the key of a `MapState`",
    label = "expected a column or row type that has `Ord` and `Clone`",
    note = "use an integer, a `String`, a time or a tuple of those, or put \
            `#[derive(FlowRow, Clone, PartialEq, Eq, PartialOrd, Ord)]` on a struct that owns its fields"
)]
pub trait CollectionKey: CollectionValue + Ord + Clone {}

#[diagnostic::do_not_recommend]
impl<T: CollectionValue + Ord + Clone> CollectionKey for T {}

pub(crate) type StoredCollection<K, V> = EntryList<Collection<K, V>>;

#[derive(FlowRow, Default)]
pub(crate) struct EntryList<C> {
    pub entries: C,
}

#[derive(FlowRow)]
pub(crate) struct StoredEntry<K, V> {
    key: K,
    value: V,
    /// In a patch, an entry with no time stands for the removal of its key.
    _written_at: Option<UnixTime>,
}

/// Appends a value that is not its own, or else a blank.
struct Borrowed<'a, T>(Option<&'a T>);

impl<T: Value<As<Natural>>> Value<As<Natural>> for Borrowed<'_, T> {
    const TYPE: TypeInfo<'static> = T::TYPE;
    type Reader = T::Reader;
    type Builder = T::Builder;

    #[inline(always)]
    fn append(builder: &mut T::Builder, value: &Self) -> Result<(), RowError> {
        match value.0 {
            Some(value) => T::append(builder, value),
            None => {
                builder.append_blank();
                Ok(())
            }
        }
    }
}

impl<K: CollectionKey, V: CollectionValue> Value<As<Natural>> for Collection<K, V> {
    const TYPE: TypeInfo<'static> = <Vec<StoredEntry<K, V>> as Value<As<Natural>>>::TYPE;
    type Reader = ListReader<<StoredEntry<K, V> as Value<As<Natural>>>::Reader>;
    type Builder = ListBuilder<<StoredEntry<K, V> as Value<As<Natural>>>::Builder>;

    fn append(builder: &mut Self::Builder, collection: &Self) -> Result<(), RowError> {
        let append = |builder: &mut _, (key, entry): (&K, Option<&TimedValue<V>>)| {
            let entry = StoredEntry {
                key: Borrowed(Some(key)),
                value: Borrowed(entry.map(|entry| &entry.value)),
                _written_at: entry.map(|entry| UnixTime::from_secs(entry.written.into())),
            };
            Value::<As<Natural>>::append(builder, &entry)
        };
        let Collection { map, journal, .. } = collection;
        match journal.as_ref().filter(|journal| journal.baseline.is_patch) {
            None => builder.append_items(map.len(), map.iter().map(|(key, it)| (key, Some(it))), append),
            Some(journal) => {
                let removed = journal.removed.iter().map(|key| (key, None));
                let changes = removed.chain(journal.changed.iter().map(|key| (key, map.get(key))));
                builder.append_items(journal.removed.len() + journal.changed.len(), changes, append)
            }
        }
    }

    #[inline]
    fn tracked(collection: &mut Self, visit: VisitTracked<'_>) {
        if collection.len() >= TRACKED_FROM {
            visit(collection, Vec::new());
        }
    }
}

impl<'r, K: CollectionKey, V: CollectionValue> Read<'r, As<Natural>> for Collection<K, V> {
    fn read(reader: &'r Self::Reader, row: usize) -> Result<Self, RowError> {
        let entry = |StoredEntry { key, value, _written_at: time }| {
            let written = time.map_or(0, UnixTime::as_secs).min(LATEST_EVENT_TIME) as u32;
            (key, TimedValue { value, written, is_noted: false })
        };
        let stored = <Vec<StoredEntry<K, V>> as Read<'r, As<Natural>>>::read(reader, row)?;
        let mut entries: Vec<_> = stored.into_iter().map(entry).collect();
        // The order of a type can differ from that of its column, and can change with the code.
        entries.sort_by(|(left, _), (right, _)| left.cmp(right));
        if entries.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(RowError::new("two stored keys are equal, and the map would lose a value"));
        }
        Ok(Self::sorted(entries.into()))
    }
}

/// Appends a type's part of the name of a collection that was given none, as in `uint64_bid_map`.
pub(crate) const fn default_name<T: Value<As<Natural>>>(name: &mut ConstText) -> &mut ConstText {
    match T::NAME {
        Some(own) => name.push(own).push("_"),
        None => type_name(&T::TYPE, name),
    }
}

const fn type_name<'a>(ty: &TypeInfo<'_>, name: &'a mut ConstText) -> &'a mut ConstText {
    let word = match (*ty, ty.as_simple()) {
        (_, Some(SimpleType::Void)) => return name,
        (TypeInfo::UnixTime, _) => "time",
        (_, Some(simple)) => simple.name(),
        (TypeInfo::Optional(item) | TypeInfo::Tagged(_, item), _) => return type_name(item, name),
        (TypeInfo::Tuple(mut elements), _) => {
            while let [element, rest @ ..] = elements {
                type_name(element, name);
                elements = rest;
            }
            return name;
        }
        (TypeInfo::Decimal { .. }, _) => "decimal",
        (TypeInfo::List(_), _) => "list",
        (TypeInfo::Dict(..), _) => "dict",
        _ => "struct",
    };
    name.push(word).push("_")
}
