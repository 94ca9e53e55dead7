//! Adjusts what a Parquet footer says, before the library acts on it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::file::metadata::{FileMetaData, ParquetMetaData};

/// Some writers leave the file's own count of rows at 0, and the library reads no more rows at a time than that.
fn with_true_count(footer: &Arc<ParquetMetaData>) -> Arc<ParquetMetaData> {
    let rows = footer.row_groups().iter().map(|group| group.num_rows().max(0)).fold(0, i64::saturating_add);
    let about = footer.file_metadata();
    if about.num_rows() == rows {
        return Arc::clone(footer);
    }
    let (writer, pairs) = (about.created_by().map(str::to_owned), about.key_value_metadata().cloned());
    let (schema, orders) = (about.schema_descr_ptr(), about.column_orders().cloned());
    let about = FileMetaData::new(about.version(), rows, writer, pairs, schema, orders);
    Arc::new(ParquetMetaData::new(about, footer.row_groups().to_vec()))
}

/// Asks for plain strings, which saves converting them, and for INT96 in a unit that holds every year.
/// It also mends a wrong count of rows.
pub(crate) fn with_plain_types(metadata: ArrowReaderMetadata) -> ArrowReaderMetadata {
    let mut leaves = metadata.parquet_schema().columns().iter().map(|column| column.physical_type());
    let fields: Vec<_> = metadata.schema().fields().iter().map(|field| plain(field, &mut leaves)).collect();
    let footer = with_true_count(metadata.metadata());
    if fields[..] == metadata.schema().fields()[..] && Arc::ptr_eq(&footer, metadata.metadata()) {
        return metadata.clone();
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(footer, options).unwrap_or_else(|_| metadata.clone())
}

fn plain(field: &FieldRef, leaves: &mut dyn Iterator<Item = Type>) -> FieldRef {
    let ty = match field.data_type() {
        DataType::List(item) => DataType::List(plain(item, leaves)),
        DataType::LargeList(item) => DataType::LargeList(plain(item, leaves)),
        DataType::ListView(item) => DataType::ListView(plain(item, leaves)),
        DataType::LargeListView(item) => DataType::LargeListView(plain(item, leaves)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(plain(item, leaves), *size),
        DataType::Map(entry, sorted) => DataType::Map(plain(entry, leaves), *sorted),
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(|member| plain(member, leaves)).collect())
        }
        leaf => match (leaves.next(), if let DataType::Dictionary(_, values) = leaf { values } else { leaf })
        {
            (Some(Type::INT96), _) => DataType::Timestamp(TimeUnit::Microsecond, None),
            (_, DataType::LargeUtf8 | DataType::Utf8View) => DataType::Utf8,
            (_, DataType::LargeBinary | DataType::BinaryView) => DataType::Binary,
            (_, other) => other.clone(),
        },
    };
    Arc::new(Field::clone(field).with_data_type(ty))
}
