//! Writes the changed keys of one state into a response.

use flow_core::row::RowError;

use crate::companion::inputs::KeySlots;
use crate::companion::wire::protobuf::ProtoWriter;

pub(super) struct StateItemWriter<'a, 'out> {
    /// For each slot, this is the value that came with the request.
    pub former: &'a [&'a [u8]],
    pub slots: &'a [u32],
    /// For each exported row, this is its position in `slots`. The other slots have no value any more.
    pub present: &'a [u32],
    pub keys: &'a KeySlots<'a>,
    pub out: &'a mut ProtoWriter<'out>,
}

impl StateItemWriter<'_, '_> {
    /// `value` appends an exported row, given its number and the value that it replaces.
    pub fn write(
        &mut self,
        mut value: impl FnMut(usize, &[u8], &mut Vec<u8>) -> Result<(), RowError>,
    ) -> Result<(), RowError> {
        let mut rows = self.present.iter().enumerate().peekable();
        for (position, &slot) in (0..).zip(self.slots) {
            let row = rows.next_if(|&(_, &next)| next == position).map(|(row, _)| row);
            let former = self.former[slot as usize];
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
