//! Loads a request's states into an operator, and writes the changed ones into the response.

mod external;
mod internal;
mod items;
mod joined;

use self::external::ExternalTable;
use self::items::StateItemWriter;
pub(super) use self::joined::JoinedTables;
use super::inputs::KeySlots;
use super::wire::batch::BatchRequest;
use super::wire::protobuf::ProtoWriter;
use super::wire::row::is_absent;
use crate::operator::{Operator, Program, StateColumn, StateType};

/// What a request said of each state that handlers use, in the order of [`Program::states`].
pub(super) struct RequestStates<'a>(Vec<RequestState<'a>>);

struct RequestState<'a> {
    ty: &'a StateType,
    /// An internal state has no table.
    table: Option<ExternalTable>,
    /// For each slot, this is the value that came with the request, or no bytes if none did.
    former: Vec<&'a [u8]>,
}

impl<'a> RequestStates<'a> {
    pub fn load(
        program: &'a Program,
        request: &BatchRequest<'a>,
        keys: &KeySlots<'_>,
        operator: &mut Operator,
    ) -> Result<Self, String> {
        let load = |(ty, column): (&'a StateType, &mut dyn StateColumn)| {
            let sent = if ty.external { &request.external_states } else { &request.internal_states };
            let sent = sent.iter().filter(|state| state.name == ty.name);
            let table = ty.external.then(|| ExternalTable::new(ty, sent.clone().next())).transpose()?;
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
            column.slots().grow(former.len());
            match &table {
                _ if slots.is_empty() => Ok(()),
                Some(table) => table.import(&ty.schema, &slots, &values, column),
                None => internal::import(&ty.schema, &slots, &values, column),
            }
            .map_err(|error| {
                format!("cannot read a value of the state `{}`: {}", ty.name, error.without_row())
            })?;
            Ok(RequestState { ty, table, former })
        };
        program.states.iter().zip(operator.states()).map(load).collect::<Result<_, _>>().map(Self)
    }

    /// Writes the final value of each key that handlers changed.
    pub fn save(
        &self,
        keys: &KeySlots<'_>,
        operator: &mut Operator,
        out: &mut ProtoWriter<'_>,
    ) -> Result<(), String> {
        for (RequestState { ty, table, former }, column) in self.0.iter().zip(operator.states()) {
            let mut is_changed = vec![false; keys.by_slot.len()];
            column.slots().changed().iter().for_each(|&slot| is_changed[slot as usize] = true);
            let slots: Vec<u32> = (0..).zip(is_changed).filter_map(|(slot, is)| is.then_some(slot)).collect();
            if slots.is_empty() {
                continue;
            }
            let name = &ty.name;
            out.nested(if ty.external { 3 } else { 2 }, |out| {
                out.bytes(1, name.as_bytes());
                let (present, values) = column.export(&slots)?;
                let mut items = StateItemWriter { former, slots: &slots, present: &present, keys, out };
                match table {
                    Some(table) => table.export(&values, &mut items),
                    None => internal::export(&ty.schema, &values, &mut items),
                }
            })
            .map_err(|error| format!("cannot save a value of the state `{name}`: {}", error.without_row()))?;
        }
        Ok(())
    }
}
