//! `--set NAME.KEY=VALUE`: a parameter or a watermark's bound, for one run.

use std::str::FromStr;

use flow_core::check::{Linked, ParamKind};
use flow_core::names::{list, nearest};
use flow_core::spec::Spec;
use flow_core::yson::{self, Node};

use super::hook::Hook;
use super::registry::Handlers;
use crate::error::Error;

const BOUND: &str = "out_of_order";

#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    name: String,
    /// A key, and then the keys inside its value.
    keys: Vec<String>,
    value: String,
}

impl FromStr for Assignment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected NAME.KEY=VALUE, as in `count.limit=5` or `request.out_of_order=1h`";
        let (path, value) = text.split_once('=').ok_or(FORM)?;
        let (name, keys) =
            path.split_once('.').filter(|_| !path.split('.').any(str::is_empty)).ok_or(FORM)?;
        Ok(Self {
            name: name.to_owned(),
            keys: keys.split('.').map(str::to_owned).collect(),
            value: value.to_owned(),
        })
    }
}

/// A map of the config that a setting can write to.
struct Settable<'a> {
    name: &'a str,
    /// The keys that are read from it; `None` if that may be any.
    keys: Option<&'static [&'static str]>,
    path: Vec<&'a str>,
    /// What reads the map; `Hook::None` for a bound.
    hook: Hook,
}

/// The spec with the settings written into its document. A later one wins.
pub(super) fn apply(
    settings: &[Assignment],
    spec: &Spec,
    handlers: &Handlers,
    linked: &Linked,
) -> Result<Spec, Error> {
    let (all, mut document) = (settables(spec, handlers, linked), spec.document.clone());
    for setting @ Assignment { name, keys, value } in settings {
        let refuse = |problem: String| Error::Usage(format!("--set {name}.{}: {problem}", keys.join(".")));
        let has_key =
            |it: &&Settable<'_>| it.name == name && it.keys.is_none_or(|known| known.contains(&&*keys[0]));
        let found: Vec<_> = all.iter().filter(has_key).collect();
        if found.is_empty() {
            return Err(refuse(unknown(setting, &all)));
        }
        for Settable { path, hook, .. } in found {
            let map = path.iter().fold(&mut document, |node, key| node.entry(key));
            if path.last() != Some(&"watermark_generator") {
                // `123` is a number, unless the field that it is for takes only text.
                for node in [parse_value(value), value.as_str().into(), parse_value(value)] {
                    *keys.iter().fold(&mut *map, |node, key| node.entry(key)) = node;
                    if !refuses(hook, map, &keys[0]) {
                        break;
                    }
                }
            } else if keys.len() == 1
                && value.ends_with(char::is_alphabetic)
                && yson::duration::parse(value).is_some()
            {
                *map.entry("out_of_orderness_bound") = value.as_str().into();
            } else {
                return Err(refuse(format!(
                    "`{value}` is not a duration; write a number and a unit, such as 90s or 1h"
                )));
            }
        }
    }
    let (spec, diagnostics) = Spec::from_document(document);
    spec.ok_or_else(|| Error::Usage(format!("--set: {}", list(diagnostics.errors()))))
}

/// Whether what reads the map finds fault with the value of this key.
fn refuses(hook: &Hook, map: &Node, key: &str) -> bool {
    let error = match hook {
        Hook::Params { parse, .. } => parse(map).err(),
        Hook::Resource { check, .. } => check(map).err(),
        _ => None,
    };
    error.is_some_and(|error| error.path().split(['.', '[', '/']).find(|part| !part.is_empty()) == Some(key))
}

fn settables<'a>(spec: &'a Spec, handlers: &Handlers, linked: &Linked) -> Vec<Settable<'a>> {
    let mut all = Vec::new();
    for source in spec.computations.iter().filter(|computation| computation.kind.is_source()) {
        let path = vec!["spec", "computations", &source.id, "watermark_strategy", "watermark_generator"];
        // The best name comes first, as it does for `--input`.
        let outputs = source.outputs.iter().filter(|_| source.passthrough);
        let names =
            outputs.chain(source.sources.iter().map(|it| &it.id)).chain([&source.id]).chain(&source.outputs);
        all.extend(names.map(|name| Settable {
            name,
            keys: Some(&[BOUND]),
            path: path.clone(),
            hook: Hook::None,
        }));
    }
    for (handler, names) in handlers.0.iter().zip(&linked.names) {
        let Some(computation) = spec.computation(handler.info.computation) else { continue };
        for ((param, hook), names) in handler.info.params.iter().zip(handler.hooks).zip(names) {
            let (section, group, name, fields) = match (hook, param.ty.kind) {
                (Hook::Params { fields, .. }, ParamKind::Params) => {
                    ("spec", "computations", &computation.id, fields)
                }
                (Hook::Params { fields, .. }, _) => ("dynamic_spec", "computations", &computation.id, fields),
                // A resource's dynamic parameters are laid over its static ones, so these win over the file's.
                (Hook::Resource { fields, .. }, _) => {
                    let Some(used) = computation.resources.iter().find(|used| names.contains(&used.alias))
                    else {
                        continue;
                    };
                    ("dynamic_spec", "resources", &used.id, fields)
                }
                _ => continue,
            };
            all.push(Settable {
                name,
                keys: fields(),
                path: vec![section, group, name, "parameters"],
                hook: *hook,
            });
        }
    }
    all
}

fn unknown(Assignment { name, keys, .. }: &Assignment, all: &[Settable<'_>]) -> String {
    let spellings = |it: &Settable<'_>| {
        it.keys.unwrap_or(&["KEY"]).iter().map(|key| format!("{}.{key}", it.name)).collect::<Vec<_>>()
    };
    let mut distinct: Vec<&Settable<'_>> = Vec::new();
    for settable in all {
        if distinct.iter().all(|known| (&known.path, known.keys) != (&settable.path, settable.keys)) {
            distinct.push(settable);
        }
    }
    let known: Vec<_> = distinct.into_iter().flat_map(spellings).collect();
    match nearest(&format!("{name}.{}", keys[0]), &known.iter().map(String::as_str).collect::<Vec<_>>()) {
        Some(near) => format!("there is no such setting; did you mean `{near}`?"),
        None => format!("there is no such setting; the pipeline has {}", list(known)),
    }
}

/// YSON if it is that, and else the text itself, so that `1h` and `/var/model` need no quotes.
fn parse_value(text: &str) -> Node {
    let mut node = yson::parse(text.as_bytes()).unwrap_or_else(|_| text.into());
    node.forget_spans();
    node
}
