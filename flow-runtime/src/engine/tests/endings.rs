//! What is left when a run has returned.

use std::path::PathBuf;
use std::sync::Arc;

use flow_core::spec::SpecSource;

use super::pipeline::{Event, START, csv};
use super::{Bench, source};
use crate::engine::{Job, Monitor};
use crate::operator::Pipeline;
use crate::prelude::*;
use crate::{FlowResource, Handlers};

/// Writes a file when it is dropped, which says on what thread.
#[derive(serde::Deserialize)]
struct Journal {
    path: PathBuf,
}

impl FlowResource for Journal {
    type Params = Self;

    fn load(params: Self) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(params)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        std::fs::write(&self.path, format!("{:?}", std::thread::current().id())).unwrap();
    }
}

#[derive(FlowRow, Default)]
#[flow(state = "last")]
struct Last {
    value: u64,
}

#[computation(id = "main", spec = false)]
fn on_event(
    #[flow(stream = "left")] event: Message<Event>,
    _journal: Resource<Journal>,
    mut state: State<Last>,
) -> Result<(), String> {
    state.get_or_default().value = event.value;
    match event.value {
        1 => Err("it was told to fail".to_owned()),
        2 => panic!("it was told to panic"),
        _ => Ok(()),
    }
}

#[test]
fn resources_are_dropped_and_keys_counted_however_a_run_of_any_size_ends() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    let spec = format!(
        "{{spec = {{computations = {{{}
            main = {{computation_class_name = \"NYT::NFlow::NCompanion::TTransformCompanionComputation\";
                group_by_schema = [{{name = hash; expression = \"farm_hash(key)\"; type = uint64; required = %true}};
                    {{name = key; type = uint64}}];
                input_stream_ids = [left]; parameters = {{internal_states = [last]}};
                required_resource_ids = {{CompanionManager = {{worker = %true}}; Journal = {{worker = %true}}}}}}}};
            resources = {{CompanionManager = {{resource_class_name = \"NYT::NFlow::NCompanion::TCompanionManager\"}};
                Journal = {{resource_class_name = \"NYT::NFlow::NCompanion::TCompanionResource\";
                    parameters = {{companion_resource_class = Journal; path = {journal:?}}}}}}}}}}}",
        source("left", false, "")
    );
    let (pipeline, diagnostics) =
        Pipeline::check(SpecSource::new("test.yson", spec.into_bytes()), Handlers::new().with(on_event));
    let bench = Bench::new(pipeline.unwrap_or_else(|| panic!("{diagnostics:#?}")), &[]);
    for (keys, last_value) in [(10, 0), (10, 2), (110_000, 0), (110_000, 1)] {
        let event = |key| Event { key, time: START, value: if key + 1 == keys { last_value } else { 0 } };
        bench.write("left/1.csv", &csv(&(0..keys).map(event).collect::<Vec<_>>()));
        drop(std::fs::remove_file(&journal));
        let monitor = Arc::new(Monitor::default());
        let outcome = crate::engine::run(&bench.pipeline, Job { workers: 2, ..bench.job() }, &monitor);
        assert_eq!(
            std::fs::read_to_string(&journal).ok(),
            Some(format!("{:?}", std::thread::current().id()))
        );
        assert_eq!(outcome.is_ok(), last_value == 0);
        let counted = monitor.report().computations.iter().find(|it| it.id == "main").unwrap().keys;
        assert_eq!(counted, keys);
    }
}
