//! Reading a joined table.

use flow_core::check::{ParamKind, ParamType};

use super::param::{Describe, Param, Sealed};
use crate::operator::{Call, Cause};
use crate::row::Payload;

/// The current key's row of a joined external table, read-only.
///
/// The joiner is the one that `T` names with `#[flow(state = "/…")]`, unless the parameter names another.
#[derive(Debug)]
pub struct Lookup<T> {
    row: Option<T>,
}

impl<T> Lookup<T> {
    /// The row, if the table has one for the key.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.row.as_ref()
    }
}

pub struct BoundLookup<'c, R> {
    call: &'c Call<'c>,
    rows: &'c [Option<u32>],
    reader: Option<R>,
}

impl<T> Sealed for Lookup<T> {}

impl<T: Payload> Describe for Lookup<T> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Lookup, T::INFO);
}

impl<T: Payload> Param for Lookup<T> {
    type Bound<'c> = BoundLookup<'c, T::Reader>;
    type Item<'a> = Lookup<T::Of<'a>>;

    fn bind<'c>(call: &'c Call<'c>, position: usize) -> Self::Bound<'c> {
        let joined = call.input.joined.get(call.index(position)).filter(|joined| joined.batch.num_rows() > 0);
        let reader = joined.and_then(|joined| match T::reader(&joined.batch) {
            Ok(reader) => Some(reader),
            Err(error) => {
                let at_fault =
                    |row: &Option<u32>| row.is_some() && row.map(|row| row as usize) == error.row();
                let pick = joined.rows.iter().position(at_fault).unwrap_or(0);
                call.raise(&call.cause(pick, call.input.picks[pick] as usize), unreadable(&error));
                None
            }
        });
        BoundLookup { call, rows: joined.map_or(&[], |joined| &joined.rows), reader }
    }

    #[inline(always)]
    fn item<'a>(bound: &'a mut Self::Bound<'_>, cause: Cause) -> Lookup<T::Of<'a>> {
        let found = bound.reader.as_ref().zip(bound.rows.get(cause.pick as usize).copied().flatten());
        let row = found.and_then(|(reader, row)| {
            T::read(reader, row as usize).map_err(|error| bound.call.raise(&cause, unreadable(&error))).ok()
        });
        Lookup { row }
    }
}

#[cold]
fn unreadable(error: &flow_core::row::RowError) -> String {
    format!("cannot read the joined table's row: {}", error.without_row())
}
