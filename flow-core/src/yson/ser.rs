//! From any `Serialize` type to a node.

use serde::ser::{self, Serialize, Serializer};

use super::parse::too_deep;
use super::{Entry, Error, MAX_DEPTH, Map, Node, Value};

/// Builds the node that [`from_node`](super::from_node) reads back.
///
/// A value nested deeper than the parser accepts is an error here, before it is stored anywhere.
pub fn to_node<T: Serialize + ?Sized>(value: &T) -> Result<Node, Error> {
    value.serialize(NodeWriter { depth: 0 })
}

#[derive(Clone, Copy)]
struct NodeWriter {
    depth: usize,
}

impl NodeWriter {
    fn deeper(self) -> Result<Self, Error> {
        if self.depth == MAX_DEPTH { Err(too_deep()) } else { Ok(Self { depth: self.depth + 1 }) }
    }

    fn open<T>(self, variant: Option<&'static str>) -> Result<Compound<T>, Error> {
        let outer = if variant.is_some() { self.deeper()? } else { self };
        Ok(Compound { writer: outer.deeper()?, variant, items: Vec::new() })
    }
}

macro_rules! scalars {
    ($($method:ident: $from:ty => $to:ty),*) => {$(
        fn $method(self, value: $from) -> Result<Node, Error> {
            Ok(<$to>::from(value).into())
        }
    )*};
}

impl Serializer for NodeWriter {
    type Ok = Node;
    type Error = Error;
    type SerializeSeq = Compound<Node>;
    type SerializeTuple = Compound<Node>;
    type SerializeTupleStruct = Compound<Node>;
    type SerializeTupleVariant = Compound<Node>;
    type SerializeMap = Compound<Entry>;
    type SerializeStruct = Compound<Entry>;
    type SerializeStructVariant = Compound<Entry>;

    scalars! {
        serialize_bool: bool => bool,
        serialize_i8: i8 => i64, serialize_i16: i16 => i64, serialize_i32: i32 => i64, serialize_i64: i64 => i64,
        serialize_u8: u8 => u64, serialize_u16: u16 => u64, serialize_u32: u32 => u64, serialize_u64: u64 => u64,
        serialize_f32: f32 => f64, serialize_f64: f64 => f64,
        serialize_char: char => String, serialize_str: &str => &str, serialize_bytes: &[u8] => &[u8]
    }

    fn serialize_i128(self, value: i128) -> Result<Node, Error> {
        i64::try_from(value).map(Node::from).map_err(|_| Error::new(format!("{value} does not fit int64")))
    }

    fn serialize_u128(self, value: u128) -> Result<Node, Error> {
        u64::try_from(value).map(Node::from).map_err(|_| Error::new(format!("{value} does not fit uint64")))
    }

    fn serialize_none(self) -> Result<Node, Error> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Node, Error> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<Node, Error> {
        Ok(Node::default())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<Node, Error> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<Node, Error> {
        Ok(variant.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<Node, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<Node, Error> {
        Ok(Node::map([(variant, value.serialize(self.deeper()?)?)]))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<Node>, Error> {
        self.open(None)
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound<Node>, Error> {
        self.open(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Compound<Node>, Error> {
        self.open(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<Node>, Error> {
        self.open(Some(variant))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Compound<Entry>, Error> {
        self.open(None)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Compound<Entry>, Error> {
        self.open(None)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<Entry>, Error> {
        self.open(Some(variant))
    }
}

/// A list or a map in the making, perhaps the contents of an enum's variant.
struct Compound<T> {
    writer: NodeWriter,
    variant: Option<&'static str>,
    items: Vec<T>,
}

impl<T> Compound<T> {
    fn close(self, value: fn(Vec<T>) -> Value) -> Result<Node, Error> {
        let node = value(self.items).into();
        Ok(match self.variant {
            Some(variant) => Node::map([(variant, node)]),
            None => node,
        })
    }
}

macro_rules! lists {
    ($($kind:ident::$method:ident),*) => {$(
        impl ser::$kind for Compound<Node> {
            type Ok = Node;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
                self.items.push(value.serialize(self.writer)?);
                Ok(())
            }

            fn end(self) -> Result<Node, Error> {
                self.close(Value::List)
            }
        }
    )*};
}

lists! {
    SerializeSeq::serialize_element, SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field, SerializeTupleVariant::serialize_field
}

macro_rules! structs {
    ($($kind:ident),*) => {$(
        impl ser::$kind for Compound<Entry> {
            type Ok = Node;
            type Error = Error;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &'static str, value: &T) -> Result<(), Error> {
                self.items.push(Entry::new(key, value.serialize(self.writer)?));
                Ok(())
            }

            fn end(self) -> Result<Node, Error> {
                ser::SerializeMap::end(self)
            }
        }
    )*};
}

structs!(SerializeStruct, SerializeStructVariant);

impl ser::SerializeMap for Compound<Entry> {
    type Ok = Node;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        let key = key.serialize(self.writer)?;
        let bytes = match key.value {
            Value::String(bytes) => bytes,
            Value::Bool(value) => value.to_string().into(),
            Value::Int(value) => value.to_string().into(),
            Value::Uint(value) => value.to_string().into(),
            _ => {
                let message =
                    format!("a map's key must be a string, an integer or a boolean, not {}", key.describe());
                return Err(Error::new(message));
            }
        };
        self.items.push(Entry::new(bytes, Node::default()));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let entry = self.items.last_mut().ok_or_else(|| Error::new("a value was written before its key"))?;
        entry.node = value.serialize(self.writer)?;
        Ok(())
    }

    fn end(self) -> Result<Node, Error> {
        self.close(|entries| Value::Map(Map { entries }))
    }
}
