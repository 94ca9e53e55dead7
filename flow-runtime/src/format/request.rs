//! The columns that are asked for, and where a file has them.

use std::sync::{Arc, Mutex};

use flow_core::schema::{Column, ColumnType, Schema};
use foldhash::{HashMap, HashSet};

use super::options::TextOptions;
use super::token::{Form, Token, listed, quoted};
use crate::system::lock;

#[derive(Clone)]
pub(crate) struct ReadRequest {
    /// Without a schema, rows have the columns that the input has.
    pub schema: Option<Schema>,
    pub options: TextOptions,
    /// Whether reading goes on after a bad row.
    pub keep_going: bool,
    /// What `key=value` directories say of every row.
    pub constants: Vec<(String, Option<Vec<u8>>)>,
    /// Without a schema, the columns of the files that have been opened. The files of an input share it.
    pub found: Arc<Mutex<Option<Schema>>>,
}

/// Where the values of a column come from.
#[derive(Clone)]
pub(super) enum ColumnSource {
    /// The file's column with this number.
    Field(usize),
    Constant(Constant),
}

#[derive(Clone)]
pub(super) struct Constant(Option<Vec<u8>>);

impl Constant {
    pub(super) fn token(&self) -> Token<'_> {
        self.0.as_deref().map_or(Token::NULL, |bytes| Token { bytes, form: Form::Quoted })
    }
}

/// The wanted columns, but for those that have a default and that the file lacks.
pub(super) struct ColumnBinding {
    pub schema: Schema,
    pub sources: Vec<ColumnSource>,
}

impl ReadRequest {
    pub(crate) fn new(schema: Option<Schema>, options: TextOptions, keep_going: bool) -> Self {
        Self { schema, options, keep_going, constants: Vec::new(), found: Arc::default() }
    }

    pub(crate) fn found_columns(&self) -> Option<Schema> {
        lock(&self.found).clone()
    }

    /// The schema that was asked for, or else the file's own and the constants.
    pub(super) fn schema_or(&self, own: impl FnOnce() -> Result<Schema, String>) -> Result<Schema, String> {
        if let Some(schema) = &self.schema {
            return Ok(schema.clone());
        }
        let mut schema = own()?;
        for (name, _) in &self.constants {
            if schema.column(name).is_none() {
                schema.columns.push(text_column(name));
            }
        }
        check_width(schema.columns.len())?;
        let mut found = lock(&self.found);
        let found = found.get_or_insert_default();
        let known: HashSet<_> = found.columns.iter().map(|column| column.name.clone()).collect();
        found.columns.extend(schema.columns.iter().filter(|it| !known.contains(&it.name)).cloned());
        Ok(schema)
    }

    /// Returns the constant, if there is one, of each column of the schema.
    pub(super) fn constants_for(&self, schema: &Schema) -> Vec<Option<Constant>> {
        let (names, mut constants) = (ColumnIndex::of(schema), vec![None; schema.columns.len()]);
        for (name, value) in &self.constants {
            if let Some(found) = names.find(name.as_bytes()) {
                constants[found.column] = Some(Constant(value.clone()));
            }
        }
        constants
    }

    /// Finds the schema's columns among a file's.
    pub(super) fn bind(
        &self,
        schema: &Schema,
        present: &[impl AsRef<[u8]>],
    ) -> Result<ColumnBinding, String> {
        let names = ColumnIndex::of(schema);
        let mut candidates = vec![Vec::new(); schema.columns.len()];
        for (index, name) in present.iter().enumerate() {
            if let Some(found) = names.find(name.as_ref()) {
                candidates[found.column].push((!found.exact, index));
            }
        }
        let mut binding = ColumnBinding { schema: Schema::default(), sources: Vec::new() };
        let mut missing = Vec::new();
        for ((column, mut found), constant) in
            schema.columns.iter().zip(candidates).zip(self.constants_for(schema))
        {
            found.sort_unstable();
            let source = match (&found[..], constant) {
                (&[(loose, first), (also_loose, second), ..], _) if loose == also_loose => {
                    return Err(format!(
                        "both {} and {} could be the column `{}`: rename one",
                        quoted(present[first].as_ref()),
                        quoted(present[second].as_ref()),
                        column.name
                    ));
                }
                (&[(_, index), ..], _) => ColumnSource::Field(index),
                ([], Some(constant)) => ColumnSource::Constant(constant),
                ([], None) => {
                    missing.extend((!column.has_default).then(|| format!("`{}`", column.name)));
                    continue;
                }
            };
            binding.schema.columns.push(column.clone());
            binding.sources.push(source);
        }
        if missing.is_empty() {
            return Ok(binding);
        }
        Err(format!(
            "there is no column {}, only {}; a field reads another name with #[flow(rename = \"…\")], and \
             does without its column with #[flow(default)]",
            missing.join(" or "),
            listed(present)
        ))
    }
}

pub(super) fn text_column(name: &str) -> Column {
    Column::new(name, ColumnType::Optional(Box::new(ColumnType::Utf8)))
}

pub(super) fn check_width(columns: usize) -> Result<(), String> {
    match columns {
        ..=MAX_COLUMNS => Ok(()),
        _ => Err(format!("there are more columns than the limit of {MAX_COLUMNS}")),
    }
}

/// Finds columns by name, however it is capitalised and spaced.
pub(super) struct ColumnIndex {
    exact: HashMap<Vec<u8>, usize>,
    /// The entry is `None` where two columns have the same loose name.
    loose: HashMap<String, Option<usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct ColumnMatch {
    pub column: usize,
    pub exact: bool,
}

impl ColumnIndex {
    pub(super) fn of(schema: &Schema) -> Self {
        Self::new(schema.columns.iter().map(|column| column.name.as_str()))
    }

    pub(super) fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let mut all = Self { exact: HashMap::default(), loose: HashMap::default() };
        for (column, name) in names.enumerate() {
            all.exact.insert(name.into(), column);
            all.loose.entry(loosened(name.as_bytes())).and_modify(|it| *it = None).or_insert(Some(column));
        }
        // Names that are nothing but spacing do not resemble each other.
        all.loose.remove("");
        all
    }

    pub(super) fn find(&self, name: &[u8]) -> Option<ColumnMatch> {
        if let Some(&column) = self.exact.get(name) {
            return Some(ColumnMatch { column, exact: true });
        }
        self.loose.get(&loosened(name)).copied()?.map(|column| ColumnMatch { column, exact: false })
    }
}

/// Drops case, spaces and word separators. Other punctuation stays, since `price` and `price %` differ.
fn loosened(name: &[u8]) -> String {
    let is_spacing = |char: &char| char.is_whitespace() || "_-.\u{feff}\u{200b}".contains(*char);
    String::from_utf8_lossy(name)
        .chars()
        .filter(|char| !is_spacing(char))
        .flat_map(char::to_lowercase)
        .collect()
}

/// YTsaurus has the same limit.
pub(super) const MAX_COLUMNS: usize = 32 << 10;
