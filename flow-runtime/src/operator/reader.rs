//! The handler that stands in for a passthrough source on a cluster, where the built-in one would not do.
//!
//! It passes the records on as they are. The operator gives them their event time and the copies of key columns.

use std::any::TypeId;

use flow_core::check::{HandlerInfo, ParamInfo, ParamKind, ParamType};

use super::call::Call;
use super::collector::{EmittedBatch, RowMeta, narrowed};
use super::definition::Definition;
use super::failure::Failure;
use super::hook::Hook;
use super::registry::{Handler, HandlerBody, Handlers};

const PARAMS: &[ParamInfo<'static>] = &[
    ParamInfo::new("records", ParamType::new(ParamKind::Batch, None)),
    ParamInfo::new("out", ParamType { per_row: true, ..ParamType::new(ParamKind::Output, None) }),
];

impl Handler {
    /// Whether it is one of the handlers made here, which stand for no function.
    pub(crate) fn is_reader(&self) -> bool {
        (self.function)() == TypeId::of::<()>()
    }
}

impl Handlers {
    /// The ids of the sources that run in the companion in the spec that these handlers imply.
    pub(crate) fn reader_ids(&self) -> Vec<String> {
        let Some(spec) = Definition::new(None, self.clone()).spec().0 else { return Vec::new() };
        spec.computations.iter().filter(|it| spec.reads_in_companion(it)).map(|it| it.id.clone()).collect()
    }

    /// With a handler for each of those sources. They live as long as the process, as all handlers do.
    pub(crate) fn with_readers(mut self) -> Self {
        for id in self.reader_ids() {
            let info = HandlerInfo {
                window: None,
                ordered: None,
                calls: None,
                computation: id.leak(),
                function: "pass_on",
                file: file!(),
                line: line!(),
                params: PARAMS,
            };
            let (hooks, function) = (&[Hook::None; 2], TypeId::of::<()>);
            self.0.push(Box::leak(Box::new(Handler {
                merging: &[],
                info,
                module: module_path!(),
                optional: false,
                spec_file: None,
                hooks,
                function,
                body: HandlerBody::Plain(pass_on),
            })));
        }
        self
    }
}

fn pass_on(call: &Call<'_>) -> Result<(), Failure> {
    let picks = call.input.picks;
    let first = call.workspace.emitted.replace(call.workspace.emitted.get() + picks.len() as u32);
    let meta = |(pick, &row): (u32, &u32)| RowMeta {
        event_time: narrowed(call.input.event_times[row as usize]),
        cause: call.first_cause + pick,
        order: first + pick,
        whole: false,
        distribute: true,
    };
    call.workspace.outputs[call.index(1)].borrow_mut().push(EmittedBatch {
        batch: call.input.rows.batch.slice(picks[0] as usize, picks.len()),
        marks: (0..).zip(picks).map(meta).collect(),
        suffixes: Vec::new(),
    });
    Ok(())
}
