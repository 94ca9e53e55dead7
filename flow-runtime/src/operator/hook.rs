//! What the runtime builds from a parameter's type before any handler is called.

use std::any::Any;
use std::error::Error;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::row::RowError;
use flow_core::yson::{self, Node};
use serde::de::{self, DeserializeOwned, Visitor};

use super::state_column::StateColumn;
use super::window::WindowHook;

/// Parameters or a resource, with the type erased.
pub(crate) type Shared = Arc<dyn Any + Send + Sync>;

/// Builds a resource from its parameters.
pub(crate) type LoadResource = fn(&Node) -> Result<Shared, Box<dyn Error + Send + Sync>>;

/// Gives the keys that a type of parameters reads, if it is a struct.
type FieldNames = fn() -> Option<&'static [&'static str]>;

/// The part of a parameter's type that the runtime needs before any call.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "only the runtime reads it")]
pub enum Hook {
    None,
    /// Lists the rows of a batch that the type cannot hold.
    Rows(fn(&RecordBatch) -> Vec<(usize, RowError)>),
    State(fn(bool) -> Box<dyn StateColumn>),
    Window(WindowHook),
    Params {
        parse: fn(&Node) -> Result<Shared, yson::Error>,
        fields: FieldNames,
    },
    Resource {
        class: Option<&'static str>,
        type_name: fn() -> &'static str,
        check: fn(&Node) -> Result<(), yson::Error>,
        load: LoadResource,
        fields: FieldNames,
    },
}

/// A derived `Deserialize` tells its deserializer the names of a struct's fields, and this one only listens.
pub(crate) fn field_names<T: DeserializeOwned>() -> Option<&'static [&'static str]> {
    struct Listener<'a>(&'a mut Option<&'static [&'static str]>);

    impl<'de> de::Deserializer<'de> for Listener<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("there is no value"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = Some(fields);
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields = None;
    T::deserialize(Listener(&mut fields)).err().and(fields)
}
