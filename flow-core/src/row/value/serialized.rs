//! Any serde type, as one `yson` or `json` cell.

use std::ops::{Deref, DerefMut};

use arrow::array::{BinaryArray, StringArray};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::kind::{self, Natural};
use super::optional::{OptionBuilder, OptionReader};
use super::text::{Bytes, TextBuilder};
use super::{As, Builder, ListItem, Read, Value};
use crate::row::RowError;
use crate::schema::{SimpleType, TypeInfo};
use crate::yson;

/// Keeps a whole value as YSON. The column is always nullable, since `#` is YSON's own null.
pub enum AsYson {}

impl<T: Serialize + DeserializeOwned> Value<AsYson> for T {
    const TYPE: TypeInfo<'static> = TypeInfo::Optional(&TypeInfo::Simple(SimpleType::Yson));
    type Reader = OptionReader<BinaryArray>;
    type Builder = OptionBuilder<Bytes>;

    fn append(builder: &mut Self::Builder, value: &Self) -> Result<(), RowError> {
        let node = yson::to_node(value).map_err(RowError::new)?;
        if node.is_entity() {
            builder.append_blank();
            return Ok(());
        }
        builder.some().push(&yson::to_binary(&node))
    }

    fn is_null(value: &Self) -> bool {
        yson::to_node(value).is_ok_and(|node| node.is_entity())
    }
}

impl<T: Serialize + DeserializeOwned> Read<'_, AsYson> for T {
    fn read(reader: &Self::Reader, row: usize) -> Result<Self, RowError> {
        let node =
            reader.at(row).map(|cells| yson::parse(cells.value(row))).transpose().map_err(RowError::new)?;
        yson::from_node(&node.unwrap_or_default()).map_err(RowError::new)
    }
}

/// Any serde type, as a `json` column. It derefs to the value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json<T>(pub T);

impl<T> Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Json<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> ListItem for Json<T> {}

macro_rules! json {
    ($($marker:ty),*) => {$(
        impl<T: Serialize + DeserializeOwned> Value<As<$marker>> for Json<T> {
            const TYPE: TypeInfo<'static> = TypeInfo::Simple(SimpleType::Json);
            type Reader = StringArray;
            type Builder = TextBuilder;

            fn append(builder: &mut TextBuilder, value: &Self) -> Result<(), RowError> {
                builder.push(&serde_json::to_string(&value.0).map_err(RowError::new)?)
            }
        }

        impl<T: Serialize + DeserializeOwned> Read<'_, As<$marker>> for Json<T> {
            fn read(reader: &StringArray, row: usize) -> Result<Self, RowError> {
                serde_json::from_str(reader.value(row)).map(Self).map_err(RowError::new)
            }
        }
    )*};
}

json!(Natural, kind::Json);
