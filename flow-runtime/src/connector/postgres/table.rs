//! A table on the server: its name in SQL, its columns, and the statement that creates it.

use flow_core::names::{list, nearest};
use flow_core::schema::{Column, ColumnType, Schema};
use postgres_protocol::escape::escape_identifier;
use tokio_postgres::types::Type;

use super::address::{TableAddress, check_name};
use super::connection::Connection;
use crate::connector::BoxError;

#[derive(Clone)]
pub(super) struct TableName {
    pub schema: String,
    pub name: String,
}

#[derive(Clone)]
pub(super) struct TableColumn {
    pub name: String,
    /// For a domain, the type under it.
    pub ty: Type,
    /// The length or precision, in the server's own code, or -1.
    pub modifier: i32,
}

impl TableName {
    /// Without a schema, it is in the one where the search path finds it, or else where it would be created.
    pub(super) fn resolve(connection: &Connection, address: &TableAddress) -> Result<Self, BoxError> {
        const SCHEMA: &str = "SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = \
                              relnamespace WHERE pg_class.oid = to_regclass($1)), current_schema())::text";
        let schema = match &address.schema {
            Some(schema) => Some(schema.clone()),
            None => {
                connection.query(SCHEMA, &[&escape_identifier(&address.table)])?.and_then(|row| row.get(0))
            }
        };
        let schema = schema.ok_or("the search path has no schema for it; write table=SCHEMA.NAME")?;
        Ok(Self { schema, name: address.table.clone() })
    }

    pub(super) fn sql(&self) -> String {
        format!("{}.{}", escape_identifier(&self.schema), escape_identifier(&self.name))
    }

    pub(super) fn exists(&self, connection: &Connection) -> Result<bool, BoxError> {
        Ok(connection.query("SELECT 1 WHERE to_regclass($1) IS NOT NULL", &[&self.sql()])?.is_some())
    }

    /// Commits at once, so that other pipelines need not wait for this one's rows.
    pub(super) fn create_if_missing(&self, connection: &Connection, columns: &str) -> Result<(), BoxError> {
        // Asking first spares a user who has the table the right to create one.
        if !self.exists(connection)? {
            connection.begin()?;
            // Two sessions that create one table at once fail in spite of `IF NOT EXISTS`.
            connection.lock(&self.sql())?;
            connection.execute(&format!("CREATE TABLE IF NOT EXISTS {} ({columns}); COMMIT", self.sql()))?;
        }
        Ok(())
    }

    pub(super) fn columns(&self, connection: &Connection) -> Result<Vec<TableColumn>, BoxError> {
        let statement =
            connection.wait(connection.client.prepare(&format!("SELECT * FROM {}", self.sql())))?;
        let columns = statement.columns().iter().map(|column| TableColumn {
            name: column.name().to_owned(),
            ty: column.type_().clone(),
            modifier: column.type_modifier(),
        });
        Ok(columns.collect())
    }
}

pub(super) fn column_named<'a>(columns: &'a [TableColumn], name: &str) -> Result<&'a TableColumn, String> {
    columns.iter().find(|column| column.name == name).ok_or_else(|| {
        let names: Vec<_> = columns.iter().map(|column| &*column.name).collect();
        let others = || format!("it has {}", list(&names));
        let hint = nearest(name, &names).map_or_else(others, |near| format!("did you mean `{near}`?"));
        format!("the table has no column `{name}`; {hint}")
    })
}

pub(super) fn identifiers<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| escape_identifier(name)).collect::<Vec<_>>().join(", ")
}

/// What stands between the brackets of `CREATE TABLE`.
pub(super) fn definition(schema: &Schema, key: &[String]) -> Result<String, String> {
    let mut parts = Vec::new();
    for column in &schema.columns {
        check_name(&column.name)?;
        let required = if column.is_nullable() { "" } else { " NOT NULL" };
        parts.push(format!("{} {}{required}", escape_identifier(&column.name), created_type(column)));
    }
    parts.extend((!key.is_empty()).then(|| format!("PRIMARY KEY ({})", identifiers(key))));
    Ok(parts.join(", "))
}

fn created_type(column: &Column) -> String {
    let ty = match column.ty.required() {
        ColumnType::List(item) => scalar_type(column, item.required()).map(|item| item + "[]"),
        ty => scalar_type(column, ty),
    };
    ty.unwrap_or_else(|| "jsonb".to_owned())
}

/// The narrowest type that holds every value.
fn scalar_type(column: &Column, ty: &ColumnType) -> Option<String> {
    use ColumnType as T;
    let name = match ty {
        T::Int8 | T::Int16 | T::Uint8 => "smallint",
        T::Int32 | T::Uint16 => "integer",
        T::Int64 | T::Uint32 => "bigint",
        T::Uint64 if column.unix_time => "bigint",
        T::Uint64 => "numeric(20)",
        T::Float => "real",
        T::Double => "double precision",
        T::Bool => "boolean",
        T::String if !column.text => "bytea",
        T::String | T::Utf8 | T::Null | T::Void => "text",
        T::Uuid => "uuid",
        T::Date | T::Date32 => "date",
        T::Datetime | T::Datetime64 | T::Timestamp | T::Timestamp64 => "timestamptz",
        T::Interval | T::Interval64 => "interval",
        T::Decimal { precision, scale } => return Some(format!("numeric({precision}, {scale})")),
        _ => return None,
    };
    Some(name.to_owned())
}
