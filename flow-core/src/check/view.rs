//! What the rules need to know of a computation, in a form that can be a constant.

use crate::const_text::same;
use crate::schema::TypeInfo;
use crate::spec::{Kind, TimeFormat};
use crate::yson::Span;

/// A computation that runs handlers. Every span says where the thing is written in the spec, or else where
/// it would be added.
#[derive(Clone, Copy, Debug)]
pub struct ComputationView<'a> {
    /// Its id.
    pub id: &'a str,
    /// Its kind.
    pub kind: Kind,
    /// Where its class is named.
    pub class_span: Span,
    /// Where `streams_dependency` is.
    pub dependencies_span: Span,
    /// Whether an output may have several parents.
    pub merges: bool,
    /// `group_by_schema`.
    pub key: TableView<'a>,
    /// The columns of `group_by_schema` that are not computed.
    pub plain_key: TableView<'a>,
    /// Its input streams, or its one source.
    pub inputs: SectionView<'a>,
    /// Its output streams.
    pub outputs: SectionView<'a>,
    /// Its timer streams.
    pub timers: SectionView<'a>,
    /// Its key visitor streams.
    pub visitors: SectionView<'a>,
    /// Its internal and external states.
    pub states: SectionView<'a>,
    /// The tables that it joins.
    pub joiners: SectionView<'a>,
    /// The resources that the app builds for it, by alias.
    pub resources: SectionView<'a>,
}

/// The things of one sort that a computation has.
#[derive(Clone, Copy, Debug)]
pub struct SectionView<'a> {
    /// Where they are listed.
    pub span: Span,
    /// In the spec's order.
    pub entries: &'a [EntryView<'a>],
}

impl<'a> SectionView<'a> {
    pub(super) const fn named(&self, name: &str) -> Option<&'a EntryView<'a>> {
        let mut entries = self.entries;
        while let [entry, rest @ ..] = entries {
            if same(entry.name, name) {
                return Some(entry);
            }
            entries = rest;
        }
        None
    }
}

/// Something that a parameter can stand for.
#[derive(Clone, Copy, Debug, Default)]
pub struct EntryView<'a> {
    /// What the computation calls it.
    pub name: &'a str,
    /// Where it is listed.
    pub span: Span,
    /// A stream's schema, if the spec has one.
    pub schema: Option<TableView<'a>>,
    /// What the spec does with a stream's columns.
    pub needs: &'a [Need<'a>],
    /// What an input stream calls the plain columns of the key, in order.
    pub key: &'a [&'a str],
    /// What the spec says of a stream's event time, if anything.
    pub time: Option<TimeView<'a>>,
    /// Whether a timer stream follows the clock rather than watermarks.
    pub wall_clock: bool,
    /// What an output or a timer stream may derive from.
    pub parents: &'a [&'a str],
    /// What a timer stream must say that it watches, once it depends on itself.
    pub watches: &'a [&'a str],
    /// A resource's `companion_resource_class`.
    pub class: Option<&'a str>,
}

/// Where the rows of a stream get their event time.
#[derive(Clone, Copy, Debug)]
pub struct TimeView<'a> {
    /// The column of the producer's assigner, if it has one.
    pub column: Option<&'a str>,
    /// That column's format.
    pub format: TimeFormat,
    /// Whether the rows pass no handler on their way in, so that only an assigner can give them a time.
    pub needs_assigner: bool,
    /// The `out_of_orderness_bound` in microseconds, if this is where the rows enter the pipeline.
    pub bound: Option<u64>,
    /// Where the assigner's column is named.
    pub span: Span,
    /// Where the bound is written.
    pub bound_span: Span,
}

/// The columns of a stream or of a key.
#[derive(Clone, Copy, Debug)]
pub struct TableView<'a> {
    /// What messages call it, such as ``stream `hit` ``.
    pub title: &'a str,
    /// Where the columns are listed.
    pub span: Span,
    /// In order.
    pub columns: &'a [ColumnView<'a>],
}

impl<'a> TableView<'a> {
    pub(super) const fn named(&self, name: &str) -> Option<&'a ColumnView<'a>> {
        let mut columns = self.columns;
        while let [column, rest @ ..] = columns {
            if same(column.name, name) {
                return Some(column);
            }
            columns = rest;
        }
        None
    }
}

/// A column in the spec.
#[derive(Clone, Copy, Debug)]
pub struct ColumnView<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its type.
    pub ty: TypeInfo<'a>,
    /// Where it is written.
    pub span: Span,
}

/// A column that a stream must have, whether or not the spec gives the stream a schema.
#[derive(Clone, Copy, Debug)]
pub struct Need<'a> {
    /// The column's name.
    pub column: &'a str,
    /// The computation that needs it.
    pub by: &'a str,
    /// What for.
    pub purpose: NeedPurpose<'a>,
    /// Where the spec names the column.
    pub span: Span,
    /// Whether the stream's columns come from this computation's handler alone, so that no other type can be
    /// the one that has the column.
    pub sole_user: bool,
}

/// What a column is needed for.
#[derive(Clone, Copy, Debug)]
pub enum NeedPurpose<'a> {
    /// A key column, of this type.
    Key(TypeInfo<'a>),
    /// The event time, in this format.
    EventTime(TimeFormat),
}
