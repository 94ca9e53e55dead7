//! Writes emitted rows and new timers, in groups that each name their parents.

use crate::companion::columns::WireRowEncoder;
use crate::companion::job::JobBinding;
use crate::companion::wire::protobuf::ProtoWriter;
use crate::operator::{EmittedBatch, IdSuffix, NewTimer, Operator, RowMeta};

/// An input as the parent of rows and timers. They are listed in the order in which the operator saw them.
pub(super) struct ParentInput<'a> {
    pub id: &'a [u8],
    pub event_time: u64,
    /// Effects are sorted by this: the input's position in the request, or that of the first input of its `Batch`.
    pub rank: u32,
    /// If a `Batch` handler took it, this is the number of inputs in that batch.
    pub batch_len: u32,
}

struct Effect {
    /// Effects sort by the rank of their cause and then in the order of emission, with timers last.
    sort_key: u64,
    cause: u32,
    /// Whether all inputs of the call are its parents.
    whole: bool,
    kind: EffectKind,
}

#[derive(Clone, Copy)]
enum EffectKind {
    Row { writer: u32, row: u32 },
    Timer(u32),
}

/// Writes one batch of emitted rows as messages.
struct MessageWriter<'a> {
    stream: &'a str,
    spec_id: u64,
    emitted: &'a EmittedBatch,
    encoder: WireRowEncoder<'a>,
    is_swift: bool,
}

pub(super) fn write(
    binding: &JobBinding,
    inputs: &[ParentInput<'_>],
    operator: &mut Operator,
    out: &mut ProtoWriter<'_>,
) -> Result<(), String> {
    let computation = &binding.program.computation;
    let emitted = (0..binding.outputs.len()).map(|output| operator.take_emitted(output, true));
    let emitted = emitted.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    let is_swift = computation.kind.is_swift();
    let mut writers = Vec::new();
    for (output, stream) in computation.outputs.iter().enumerate() {
        for emitted in &emitted[output] {
            let spec_id = binding.outputs[output].ok_or_else(|| {
                format!("the worker gave `{}` no schema for its output `{stream}`", computation.id)
            })?;
            let encoder = WireRowEncoder::new(&binding.program.outputs[output], &emitted.batch);
            writers.push(MessageWriter { stream, spec_id, emitted, encoder, is_swift });
        }
    }
    let timers = &operator.new_timers()[..];

    for group in in_order(inputs, &writers, timers).chunk_by(|a, b| (a.cause, a.whole) == (b.cause, b.whole))
    {
        let first = group[0].cause as usize;
        let parents = &inputs[first..][..if group[0].whole { inputs[first].batch_len as usize } else { 1 }];
        let inherited = parents.iter().map(|parent| parent.event_time).min();
        out.nested(1, |out| {
            let mut has_options = false;
            for effect in group {
                match effect.kind {
                    EffectKind::Row { writer, row } => {
                        let writer = &writers[writer as usize];
                        has_options |= !writer.mark(row).distribute || writer.suffix(row).is_some();
                        out.nested(1, |out| writer.write_message(row, inherited, out))?;
                    }
                    EffectKind::Timer(timer) => out.nested(2, |out| {
                        let timer = &timers[timer as usize];
                        out.number(1, timer.trigger);
                        out.number(2, timer.event_time);
                        out.bytes(3, computation.timers[timer.stream as usize].id.as_bytes());
                    }),
                }
            }
            parents.iter().for_each(|parent| out.bytes(3, parent.id));
            if has_options {
                write_options(group, &writers, out);
            }
            Ok::<_, String>(())
        })?;
    }
    Ok(())
}

/// Sorts effects into the order that handling the inputs one by one would give, since the worker numbers
/// messages as they come.
fn in_order(inputs: &[ParentInput<'_>], writers: &[MessageWriter<'_>], timers: &[NewTimer]) -> Vec<Effect> {
    let sort_key = |cause: u32, order: u32| u64::from(inputs[cause as usize].rank) << 32 | u64::from(order);
    let mut effects =
        Vec::with_capacity(timers.len() + writers.iter().map(|it| it.emitted.marks.len()).sum::<usize>());
    for (writer, MessageWriter { emitted, .. }) in (0..).zip(writers) {
        effects.extend((0..).zip(&emitted.marks).map(|(row, &RowMeta { cause, order, whole, .. })| Effect {
            sort_key: sort_key(cause, order),
            cause,
            whole,
            kind: EffectKind::Row { writer, row },
        }));
    }
    effects.extend((0..).zip(timers).map(|(timer, &NewTimer { cause, .. })| Effect {
        sort_key: sort_key(cause, u32::MAX),
        cause,
        whole: false,
        kind: EffectKind::Timer(timer),
    }));
    effects.sort_by_key(|effect| effect.sort_key);
    effects
}

/// Writes the `distribute` flags and id suffixes. Each list has an entry for every message, or is left out.
fn write_options(group: &[Effect], writers: &[MessageWriter<'_>], out: &mut ProtoWriter<'_>) {
    let rows = group.iter().filter_map(|effect| match effect.kind {
        EffectKind::Row { writer, row } => Some((&writers[writer as usize], row)),
        EffectKind::Timer(_) => None,
    });
    rows.clone().for_each(|(writer, row)| out.number(4, writer.mark(row).distribute.into()));
    let suffixes = rows.map(|(writer, row)| writer.suffix(row));
    if suffixes.clone().all(|suffix| suffix.is_none()) {
        return;
    }
    for suffix in suffixes {
        out.nested(5, |out| match suffix {
            None => out.number(1, 0),
            Some(IdSuffix::PayloadHash) => out.number(1, 1),
            Some(IdSuffix::Text(text)) => {
                out.number(1, 2);
                out.bytes(2, text.as_bytes());
            }
        });
    }
}

impl MessageWriter<'_> {
    fn mark(&self, row: u32) -> RowMeta {
        self.emitted.marks[row as usize]
    }

    /// Outside a Swift computation a suffix has no effect, and a worker would fail the job for being sent one.
    fn suffix(&self, row: u32) -> Option<&IdSuffix> {
        self.emitted.suffix(row).filter(|_| self.is_swift)
    }

    fn write_message(
        &self,
        row: u32,
        inherited: Option<u64>,
        out: &mut ProtoWriter<'_>,
    ) -> Result<(), String> {
        // The worker replaces the id and the system time, but requires them.
        out.bytes(1, b"1");
        out.number(2, 0);
        out.nested(4, |out| self.encoder.write(row as usize, &[], out.0))
            .map_err(|error| format!("cannot send a row of `{}`: {}", self.stream, error.without_row()))?;
        out.number(5, self.spec_id);
        let event_time = u64::from(self.mark(row).event_time);
        if Some(event_time) != inherited {
            out.number(6, event_time);
        }
        Ok(())
    }
}
