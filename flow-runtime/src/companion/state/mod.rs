//! States on their way into an operator and back to the worker.

mod external;
mod internal;
mod joined;

use flow_core::row::RowError;
use flow_core::schema::Schema;

use self::external::Table;
pub(super) use self::joined::Lookups;
use super::batch::Keys;
use super::columns::parse_schema;
use super::wire::protobuf::Writer;
use super::wire::request::{Batch, State};
use super::wire::row::is_absent;
use crate::handler::state_column::StateColumn;
use crate::operator::{Operator, Program, StateType};

/// What a request said of each state that handlers use, in the order of [`Program::states`].
pub(super) struct States<'a>(Vec<Loaded<'a>>);

struct Loaded<'a> {
    ty: &'a StateType,
    /// `None` for an internal state.
    table: Option<Table>,
    /// By slot: the value that came, or no bytes.
    former: Vec<&'a [u8]>,
}

impl<'a> States<'a> {
    pub fn load(
        program: &'a Program,
        request: &Batch<'a>,
        keys: &Keys<'_>,
        operator: &mut Operator,
    ) -> Result<Self, String> {
        let load = |(ty, column): (&'a StateType, &mut dyn StateColumn)| {
            let sent = if ty.external { &request.external_states } else { &request.internal_states };
            let sent = sent.iter().filter(|state| state.name == ty.name);
            let table = ty.external.then(|| Table::new(ty, sent.clone().next())).transpose()?;
            let mut former = vec![&[][..]; keys.by_slot.len()];
            for item in sent.flat_map(|state| &state.items) {
                if !(ty.external && is_absent(item.value))
                    && let Some(&slot) = keys.slots.get(item.key)
                {
                    former[slot as usize] = item.value;
                }
            }
            let (slots, values): (Vec<u32>, Vec<_>) =
                (0..).zip(&former).filter(|(_, it)| !it.is_empty()).unzip();
            column.grow(former.len());
            match &table {
                _ if slots.is_empty() => Ok(()),
                Some(table) => table.import(&ty.schema, &slots, &values, column),
                None => internal::import(&ty.schema, &slots, &values, column),
            }
            .map_err(|error| {
                format!("cannot read a value of the state `{}`: {}", ty.name, error.without_row())
            })?;
            Ok(Loaded { ty, table, former })
        };
        program.states.iter().zip(operator.states()).map(load).collect::<Result<_, _>>().map(Self)
    }

    /// Writes the final value of each key that handlers changed.
    pub fn save(&self, keys: &Keys<'_>, operator: &mut Operator, out: &mut Writer<'_>) -> Result<(), String> {
        for (loaded, column) in self.0.iter().zip(operator.states()) {
            let mut is_changed = vec![false; keys.by_slot.len()];
            column.changed().iter().for_each(|&slot| is_changed[slot as usize] = true);
            let slots: Vec<u32> = (0..).zip(is_changed).filter_map(|(slot, is)| is.then_some(slot)).collect();
            if slots.is_empty() {
                continue;
            }
            let name = &loaded.ty.name;
            out.nested(if loaded.ty.external { 3 } else { 2 }, |out| {
                out.bytes(1, name.as_bytes());
                loaded.save(&slots, keys, column, out)
            })
            .map_err(|error| format!("cannot save a value of the state `{name}`: {}", error.without_row()))?;
        }
        Ok(())
    }
}

impl Loaded<'_> {
    fn save(
        &self,
        slots: &[u32],
        keys: &Keys<'_>,
        column: &dyn StateColumn,
        out: &mut Writer<'_>,
    ) -> Result<(), RowError> {
        let (present, values) = column.export(slots)?;
        let mut items = Items { loaded: self, slots, present: &present, keys, out };
        match &self.table {
            Some(table) => table.export(&values, &mut items),
            None => internal::export(&self.ty.schema, &values, &mut items),
        }
    }
}

/// The changed keys of one state, yet to be written.
struct Items<'a, 'out> {
    loaded: &'a Loaded<'a>,
    slots: &'a [u32],
    /// For each exported row, its position in `slots`.
    present: &'a [u32],
    keys: &'a Keys<'a>,
    out: &'a mut Writer<'out>,
}

impl Items<'_, '_> {
    /// `value` appends an exported row, given its number and the value that it replaces.
    fn write(
        &mut self,
        mut value: impl FnMut(usize, &[u8], &mut Vec<u8>) -> Result<(), RowError>,
    ) -> Result<(), RowError> {
        let mut rows = self.present.iter().enumerate().peekable();
        for (position, &slot) in (0..).zip(self.slots) {
            let row = rows.next_if(|&(_, &next)| next == position).map(|(row, _)| row);
            let former = self.loaded.former[slot as usize];
            if row.is_none() && former.is_empty() {
                continue;
            }
            self.out.nested(3, |out| {
                out.bytes(1, self.keys.by_slot[slot as usize]);
                out.number(2, row.is_none().into());
                row.map_or(Ok(()), |row| out.nested(3, |out| value(row, former, out.0)))
            })?;
        }
        Ok(())
    }
}

/// The columns that follow the key in the table of an external or a joined state.
fn table_schema(state: &State<'_>) -> Result<Schema, String> {
    match state.format {
        0 => parse_schema(state.name, state.schema),
        _ => Err(format!(
            "`{}` is not kept as rows; only the simple state manager and joiner are supported",
            state.name
        )),
    }
}
