//! Rules about how computations, streams and resources connect.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::spec::{Computation, Diagnostic, Diagnostics, Spec};

pub(super) fn producers(spec: &Spec, diagnostics: &mut Diagnostics) {
    let mut producers = BTreeMap::new();
    for computation @ Computation { id, outputs, .. } in &spec.computations {
        for output in outputs {
            if let Some(first) = producers.insert(output.as_str(), id) {
                let error = Diagnostic::error(format!("both `{first}` and `{id}` produce `{output}`"))
                    .at(computation.locate(&["output_stream_ids", output]));
                diagnostics.push(error.help("give each its own stream; one computation can read both"));
            }
        }
    }
    for computation @ Computation { id, inputs, .. } in &spec.computations {
        for input in inputs.iter().filter(|input| !producers.contains_key(input.as_str())) {
            let error = Diagnostic::error(format!("`{id}` reads `{input}`, which no computation produces"))
                .at(computation.locate(&["input_stream_ids", input]))
                .help(format!("add a source computation with `output_stream_ids = [\"{input}\"]`"));
            let others = producers.iter().filter(|&(_, &producer)| producer != id);
            let others: Vec<_> = others.map(|(&stream, _)| stream).collect();
            let is_near_miss = crate::names::nearest(input, &others).is_some();
            diagnostics.push(if is_near_miss { error.suggest(input, others) } else { error });
        }
    }
}

pub(super) fn stream_cycles(spec: &Spec, diagnostics: &mut Diagnostics) {
    let mut parents: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for computation in &spec.computations {
        for (stream, local_parents) in &computation.dependencies {
            let is_timer = computation.timers.iter().any(|timer| timer.id == *stream);
            let edges = local_parents.iter().filter(|&parent| !(is_timer && parent == stream));
            parents
                .entry(global_name(computation, stream))
                .or_default()
                .extend(edges.map(|id| global_name(computation, id)));
        }
        for source in &computation.sources {
            let delayed_by = computation.read_delays.iter().map(|(stream, _)| stream.clone());
            parents.entry(global_name(computation, &source.id)).or_default().extend(delayed_by);
        }
    }
    let Some(mut cycle) = find_cycle(&parents) else { return };
    cycle.reverse();
    let error = Diagnostic::error(format!("these streams derive from each other: {}", cycle.join(" -> ")))
        .help("a cycle of computations is allowed when `streams_dependency` lists, for one of these streams, only parents outside the cycle");
    let place =
        cycle.iter().find_map(|stream| Some(spec.producer(stream)?.locate(&["output_stream_ids", stream])));
    let owner = || Some(spec.computation(cycle[0].split('/').next()?)?.locate(&["streams_dependency"]));
    diagnostics.push(error.at(place.or_else(owner).unwrap_or_default()));
}

fn global_name(computation: &Computation, stream: &str) -> String {
    let is_shared = computation.inputs.iter().chain(&computation.outputs).any(|id| id == stream);
    if is_shared { stream.to_owned() } else { format!("{}/{stream}", computation.id) }
}

pub(super) fn undeclared_resource(spec: &Spec, id: &str) -> Option<Diagnostic> {
    spec.resource(id).is_none().then(|| {
        Diagnostic::error(format!("there is no resource `{id}`"))
            .help("declare it in `spec.resources`")
            .suggest(id, spec.resources.iter().map(|resource| resource.id.as_str()))
    })
}

pub(super) fn resource_dependencies(spec: &Spec, diagnostics: &mut Diagnostics) {
    let mut needs = BTreeMap::new();
    for resource in &spec.resources {
        for needed in &resource.dependencies {
            let span = || spec.locate(&["spec", "resources", &resource.id, "dependencies", &needed.id]);
            diagnostics.extend(undeclared_resource(spec, &needed.id).map(|error| error.at(span())));
        }
        needs.insert(
            resource.id.clone(),
            resource.dependencies.iter().map(|needed| needed.id.clone()).collect(),
        );
    }
    if let Some(cycle) = find_cycle(&needs) {
        let error =
            Diagnostic::error(format!("these resources depend on each other: {}", cycle.join(" -> ")));
        diagnostics.push(error.at(spec.locate(&["spec", "resources", cycle[0], "dependencies"])));
    }
}

/// A path that ends where it starts. The search keeps its own stack, since a chain can be very long.
fn find_cycle(edges: &BTreeMap<String, Vec<String>>) -> Option<Vec<&str>> {
    let mut finished = HashSet::new();
    for start in edges.keys() {
        let mut path = vec![(start.as_str(), 0)];
        let mut depths = HashMap::from([(start.as_str(), 0)]);
        while let Some((node, followed)) = path.last_mut() {
            let Some(next) = edges.get(*node).and_then(|targets| targets.get(*followed)).map(String::as_str)
            else {
                finished.insert(*node);
                depths.remove(node);
                path.pop();
                continue;
            };
            *followed += 1;
            if let Some(&depth) = depths.get(next) {
                return Some(path[depth..].iter().map(|&(node, _)| node).chain([next]).collect());
            }
            if !finished.contains(next) {
                depths.insert(next, path.len());
                path.push((next, 0));
            }
        }
    }
    None
}
