//! Emitted rows and new timers, as groups that each name their parents.

use crate::companion::columns::Encoder;
use crate::companion::job::Binding;
use crate::companion::wire::protobuf::Writer;
use crate::handler::IdSuffix;
use crate::handler::call::NewTimer;
use crate::handler::collector::{Emitted, Mark};
use crate::operator::Operator;

/// An input, at its number among the operator's.
pub(super) struct Cause<'a> {
    pub id: &'a [u8],
    pub event_time: u64,
    /// Where its effects stand in the response: at its own place in the request, or at that of its `Batch`.
    pub rank: u32,
    /// How many inputs its call had.
    pub called_with: u32,
}

struct Effect {
    /// The cause's rank, then the order of emission; timers come last.
    place: u64,
    cause: u32,
    /// Whether all inputs of the call are its parents.
    whole: bool,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Row { part: u32, row: u32 },
    Timer(u32),
}

/// Some rows of one output.
struct Part<'a> {
    stream: &'a str,
    spec_id: u64,
    emitted: &'a Emitted,
    encoder: Encoder<'a>,
}

pub(super) fn write(
    binding: &Binding,
    causes: &[Cause<'_>],
    operator: &mut Operator,
    out: &mut Writer<'_>,
) -> Result<(), String> {
    let computation = &binding.program.computation;
    let emitted = (0..binding.outputs.len()).map(|output| operator.take_emitted(output, true));
    let emitted = emitted.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    let mut parts = Vec::new();
    for (output, stream) in computation.outputs.iter().enumerate() {
        for emitted in &emitted[output] {
            let spec_id = binding.outputs[output].ok_or_else(|| {
                format!("the worker gave `{}` no schema for its output `{stream}`", computation.id)
            })?;
            let encoder = Encoder::new(&binding.program.outputs[output], &emitted.batch);
            parts.push(Part { stream, spec_id, emitted, encoder });
        }
    }
    let timers = &operator.new_timers()[..];

    for group in in_order(causes, &parts, timers).chunk_by(|a, b| (a.cause, a.whole) == (b.cause, b.whole)) {
        let first = group[0].cause as usize;
        let parents = &causes[first..][..if group[0].whole { causes[first].called_with as usize } else { 1 }];
        let inherited = parents.iter().map(|parent| parent.event_time).min();
        out.nested(1, |out| {
            let mut has_options = false;
            for effect in group {
                match effect.kind {
                    Kind::Row { part, row } => {
                        let part = &parts[part as usize];
                        has_options |= !part.mark(row).distribute || part.emitted.suffix(row).is_some();
                        out.nested(1, |out| part.write_message(row, inherited, out))?;
                    }
                    Kind::Timer(timer) => out.nested(2, |out| {
                        let timer = &timers[timer as usize];
                        out.number(1, timer.trigger);
                        out.number(2, timer.event_time);
                        out.bytes(3, computation.timers[timer.stream as usize].id.as_bytes());
                    }),
                }
            }
            parents.iter().for_each(|parent| out.bytes(3, parent.id));
            if has_options {
                write_options(group, &parts, out);
            }
            Ok::<_, String>(())
        })?;
    }
    Ok(())
}

/// The order that handling the inputs one by one would give, since the worker numbers messages as they come.
fn in_order(causes: &[Cause<'_>], parts: &[Part<'_>], timers: &[NewTimer]) -> Vec<Effect> {
    let place = |cause: u32, order: u32| u64::from(causes[cause as usize].rank) << 32 | u64::from(order);
    let mut effects =
        Vec::with_capacity(timers.len() + parts.iter().map(|it| it.emitted.marks.len()).sum::<usize>());
    for (part, Part { emitted, .. }) in (0..).zip(parts) {
        effects.extend((0..).zip(&emitted.marks).map(|(row, &Mark { cause, order, whole, .. })| Effect {
            place: place(cause, order),
            cause,
            whole,
            kind: Kind::Row { part, row },
        }));
    }
    effects.extend((0..).zip(timers).map(|(timer, &NewTimer { cause, .. })| Effect {
        place: place(cause, u32::MAX),
        cause,
        whole: false,
        kind: Kind::Timer(timer),
    }));
    effects.sort_by_key(|effect| effect.place);
    effects
}

/// Each list has an entry for every message of the group, or is left out.
fn write_options(group: &[Effect], parts: &[Part<'_>], out: &mut Writer<'_>) {
    let rows = group.iter().filter_map(|effect| match effect.kind {
        Kind::Row { part, row } => Some((&parts[part as usize], row)),
        Kind::Timer(_) => None,
    });
    rows.clone().for_each(|(part, row)| out.number(4, part.mark(row).distribute.into()));
    let suffixes = rows.map(|(part, row)| part.emitted.suffix(row));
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

impl Part<'_> {
    fn mark(&self, row: u32) -> Mark {
        self.emitted.marks[row as usize]
    }

    fn write_message(&self, row: u32, inherited: Option<u64>, out: &mut Writer<'_>) -> Result<(), String> {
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
