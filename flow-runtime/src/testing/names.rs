//! Which stream, state or table a test means.

use flow_core::check::ParamKind;
use flow_core::names::{list, nearest};
use flow_core::order::WAITING_ROWS;
use flow_core::schema::RowInfo;
use flow_core::spec::Computation;
use flow_core::state::EXPIRY;

use crate::operator::Pipeline;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NameKind {
    Source,
    /// An input stream or, in a source computation, the source.
    Input,
    Output,
    State,
    Table,
    Timer,
    Visitor,
}

impl NameKind {
    fn noun(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Input => "input",
            Self::Output => "stream",
            Self::State => "state",
            Self::Table => "joined table",
            Self::Timer => "timer stream",
            Self::Visitor => "key visitor",
        }
    }

    fn declared(self, computation: &Computation) -> Vec<&String> {
        let sources = computation.sources.iter().map(|it| &it.id);
        let is_shown = |name: &&String| ![WAITING_ROWS, EXPIRY].contains(&name.as_str());
        match self {
            Self::Source => sources.collect(),
            Self::Input => computation.inputs.iter().chain(sources).collect(),
            Self::Output => computation.outputs.iter().collect(),
            Self::State => computation.states.iter().map(|it| &it.name).filter(is_shown).collect(),
            Self::Table => computation.joiners.iter().map(|it| &it.name).collect(),
            Self::Timer => computation.timers.iter().map(|it| &it.id).filter(is_shown).collect(),
            Self::Visitor => computation.visitors.iter().map(|it| &it.id).collect(),
        }
    }
}

/// Something that a computation declares.
#[derive(Clone, Copy)]
pub(super) struct Declared<'a> {
    pub computation: &'a Computation,
    pub name: &'a str,
}

/// The part of a pipeline that names are looked for in.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub pipeline: &'a Pipeline,
    pub computations: &'a [Computation],
}

impl<'a> Scope<'a> {
    pub fn whole(pipeline: &'a Pipeline) -> Self {
        Self { pipeline, computations: &pipeline.spec.computations }
    }

    /// What has the given name. Without one: what the row type names, or else what handlers use it for, or else the
    /// only thing of its kind. `AnyRow` has no `row`.
    pub fn find(
        self,
        row: Option<&RowInfo<'_>>,
        kind: NameKind,
        given: Option<&str>,
    ) -> Result<Declared<'a>, String> {
        let declared = |computation| {
            kind.declared(computation).into_iter().map(move |name| Declared { computation, name })
        };
        let all: Vec<_> = self.computations.iter().flat_map(declared).collect();
        let those = |test: &dyn Fn(&Declared<'_>) -> bool| {
            all.iter().copied().filter(|it| test(it)).collect::<Vec<_>>()
        };
        let called = |name: &str| those(&|target| target.names(kind).iter().any(|known| known == name));
        let found = match (given, row) {
            (Some(name), _) => called(name),
            (None, Some(row)) => {
                let implied = if matches!(kind, NameKind::State | NameKind::Table) {
                    row.state.or(Some(row.snake_name))
                } else {
                    Some(row.stream)
                };
                let used = those(&|target| self.uses(target, kind, row.type_name));
                let only = if all.len() == 1 { all.clone() } else { Vec::new() };
                let guesses = [implied.map(called).unwrap_or_default(), used, only];
                guesses.into_iter().find(|guess| !guess.is_empty()).unwrap_or_default()
            }
            (None, None) => all.clone(),
        };
        let noun = kind.noun();
        let choices = |targets: &[Declared<'_>]| list(targets.iter().map(|target| target.label(&all)));
        match (&found[..], given) {
            (&[only], _) => Ok(only),
            _ if all.is_empty() => Err(format!("there is no {noun} here")),
            ([], Some(name)) => {
                let known: Vec<_> = all.iter().flat_map(|target| target.names(kind)).collect();
                Err(match nearest(name, &known.iter().map(String::as_str).collect::<Vec<_>>()) {
                    Some(near) => format!("there is no {noun} `{name}`; did you mean `{near}`?"),
                    None => format!("there is no {noun} `{name}`, only {}", choices(&all)),
                })
            }
            (_, Some(name)) => Err(format!("`{name}` is ambiguous; the choices are {}", choices(&found))),
            (_, None) => Err(format!(
                "`{}` does not say which {noun} it is for; use the method that takes a name. The choices are {}",
                row.map_or("AnyRow", |row| row.type_name),
                choices(if found.is_empty() { &all } else { &found }),
            )),
        }
    }

    /// Whether some handler takes the type of this name for the target.
    fn uses(self, target: &Declared<'_>, kind: NameKind, type_name: &str) -> bool {
        let handlers = self.pipeline.handlers.0.iter().zip(&self.pipeline.linked.names);
        let mut params = handlers.flat_map(|(handler, names)| {
            let is_own = handler.info.computation == target.computation.id;
            handler.info.params.iter().zip(names).map(move |(param, names)| (is_own, param.ty, names))
        });
        params.any(|(is_own, ty, names)| {
            let is_target = names.iter().any(|name| match kind {
                NameKind::Source if target.computation.passthrough => {
                    target.computation.outputs.contains(name)
                }
                NameKind::Output => name == target.name && ty.kind == ParamKind::Output,
                _ => name == target.name && is_own,
            });
            is_target && ty.row.is_some_and(|row| row.type_name == type_name)
        })
    }
}

impl Declared<'_> {
    /// All that it may be called. A source has the names that `--input` takes.
    fn names(&self, kind: NameKind) -> Vec<String> {
        let mut names = vec![self.name.to_owned(), self.qualified()];
        if kind == NameKind::Source {
            names.push(self.computation.id.clone());
            names.extend(Some(&self.computation.outputs).filter(|it| it.len() == 1).map(|it| it[0].clone()));
        }
        names
    }

    fn qualified(&self) -> String {
        format!("{}:{}", self.computation.id, self.name)
    }

    fn label(&self, all: &[Declared<'_>]) -> String {
        let is_unique = all.iter().filter(|other| other.name == self.name).count() == 1;
        if is_unique { self.name.to_owned() } else { self.qualified() }
    }
}

pub(super) fn computation<'a>(pipeline: &'a Pipeline, id: &str) -> Result<&'a Computation, String> {
    let known = || list(pipeline.spec.computations.iter().map(|computation| &computation.id));
    pipeline
        .spec
        .computation(id)
        .ok_or_else(|| format!("the spec has no computation `{id}`, only {}", known()))
}
