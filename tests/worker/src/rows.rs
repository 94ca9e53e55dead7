//! Rows as users write them, which is as maps, and as a worker holds them, which is as a value for each column.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use flow_runtime::__private::core::row::{cell_to_named_yson, cell_to_yson, cells_from_yson};
use flow_runtime::__private::core::schema::{Column, ColumnType};
use flow_runtime::__private::core::spec::schema_from_yson;

use crate::computation::text;
use crate::protocol::{self as pb, parse};
use crate::{Node, yson};

#[derive(Clone)]
pub struct Columns {
    pub schema: Node,
    pub all: Vec<Column>,
}

impl Columns {
    pub fn new(schema: &Node) -> Self {
        Self { schema: schema.clone(), all: schema_from_yson(schema).unwrap().columns }
    }

    /// The columns of a real queue or table: these in any order, and one of a type that the companion does not know.
    pub fn of_table(wanted: &[Node], rng: &mut Rng) -> Self {
        let mut columns = wanted.to_vec();
        columns.push(parse("{name = unread; type = string}"));
        rng.shuffle(&mut columns);
        let all = Self::new(&Node::list(columns.clone())).all;
        let unread = all.iter().position(|column| column.name == "unread").unwrap();
        columns[unread] = parse("{name = unread; type = tz_timestamp}");
        Self { schema: Node::list(columns), all }
    }

    /// A column that the map lacks is null.
    pub fn encode(&self, map: &Node) -> Vec<u8> {
        pb::row_of(&self.all.iter().map(|column| value_of(map, column)).collect::<Vec<_>>())
    }

    /// Refuses a row whose values do not have the physical types of the columns, or lie outside them.
    pub fn decode(&self, row: &[u8]) -> Node {
        let values = pb::values(row);
        assert_eq!(values.len(), self.all.len(), "a row and its schema differ in width");
        let cell = |(column, value): (&Column, &Node)| {
            let value = value.get("any").filter(|_| is_any(column)).unwrap_or(value);
            let array = cells_from_yson(&[value], column).unwrap();
            let stored = cell_to_yson(&array, &column.ty, 0).unwrap();
            assert_eq!(*value, stored, "a value does not fit the column `{}`", column.name);
            (column.name.clone(), cell_to_named_yson(&array, &column.ty, 0).unwrap())
        };
        Node::map(self.all.iter().zip(&values).map(cell))
    }
}

fn value_of(map: &Node, column: &Column) -> Node {
    let array = cells_from_yson(&[map.get(&column.name).unwrap_or(&Node::default())], column);
    let array = array.unwrap_or_else(|error| panic!("{error} in {}", yson::to_text(map)));
    let value = cell_to_yson(&array, &column.ty, 0).unwrap();
    if is_any(column) && !value.is_entity() { Node::map([("any", value)]) } else { value }
}

fn is_any(column: &Column) -> bool {
    *column.ty.required() == ColumnType::Yson
}

/// A `group_by_schema`, or the key of a joined table.
#[derive(Clone)]
pub struct Key {
    pub columns: Columns,
    pub plain: Vec<Column>,
    /// The name and the expression of each computed column.
    computed: Vec<(String, String)>,
}

impl Key {
    pub fn new(schema: Option<&Node>) -> Self {
        let columns = Columns::new(schema.unwrap_or(&parse("[]")));
        let (mut plain, mut computed) = (Vec::new(), Vec::new());
        for (column, node) in columns.all.iter().zip(columns.schema.as_list().unwrap()) {
            match text(node, &["expression"]) {
                Some(expression) => computed.push((column.name.clone(), expression.to_owned())),
                None => plain.push(column.clone()),
            }
        }
        Self { columns, plain, computed }
    }

    /// The row's key. A companion never works out a computed column, so any hash of what its expression names will do.
    pub fn of(&self, row: &Node) -> Vec<u8> {
        let mut key = row.clone();
        for (name, expression) in &self.computed {
            let mut hasher = DefaultHasher::new();
            for column in self.plain.iter().filter(|column| expression.contains(&column.name)) {
                yson::to_binary(&value_of(row, column)).hash(&mut hasher);
            }
            *key.entry(name) = hasher.finish().into();
        }
        self.columns.encode(&key)
    }

    /// The plain columns of a key, as a map.
    pub fn decode(&self, key: &[u8]) -> Node {
        let mut map = self.columns.decode(key);
        self.computed.iter().for_each(|(name, _)| _ = map.as_map_mut().unwrap().remove(name));
        map
    }
}
