//! The objects that all jobs of the process share, kept at the versions that the worker asks for.
//!
//! An *incarnation* is one life of a resource, and its *configurations* follow the dynamic spec. The worker
//! repeats its commands, and a late one can arrive after a newer one, so both are numbered.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use flow_core::yson::{self, Node};

use super::wire::messages::{Guid, ResourceReference, ResourceRequest};
use crate::error::Error;
use crate::operator::{Handlers, Hook, LoadResource, Shared, load_resource, resource_parameters};
use crate::system::lock;

/// The statuses that are not success. The worker tries again after `Failed` and `NotInitialized`.
#[derive(Clone, Copy)]
pub(super) enum ResourceRefusal {
    Failed = 1,
    UnknownClass = 2,
    NotInitialized = 3,
    Unsupported = 4,
    Stale = 5,
}

type ResourceResult<T = ()> = Result<T, (ResourceRefusal, String)>;

pub(super) struct ResourceRegistry {
    /// The types that handlers take, with their classes if they name any.
    types: Vec<(Option<&'static str>, LoadResource)>,
    entries: Mutex<HashMap<String, ResourceEntry>>,
    has_async: bool,
}

/// One configuration of a resource. Batches that use it keep it alive after it is replaced.
pub(super) struct ResourceInstance {
    pub id: String,
    pub class: String,
    parameters: Node,
    value: Mutex<Option<Shared>>,
    /// Whether the program has `async` handlers.
    has_async: bool,
}

#[derive(Default)]
struct ResourceEntry {
    /// The newest init that was accepted.
    init: Option<Arc<InitArgument>>,
    instance: Option<Arc<ResourceInstance>>,
    /// An incarnation that has been unloaded is never loaded again.
    retired: Option<Guid>,
    loading: bool,
}

/// The argument of an init.
struct InitArgument {
    incarnation: Guid,
    generation: u64,
    configuration: u64,
    spec: Node,
    /// The dynamic spec and the revision.
    dynamic: [Node; 2],
    dependencies: Vec<ResourceReference>,
}

impl ResourceInstance {
    /// A type that names no class is known only once a job asks for it, so it is built then.
    pub fn value(&self, load: LoadResource) -> Result<Shared, Error> {
        let mut value = lock(&self.value);
        let shared = value
            .clone()
            .map_or_else(|| load_resource(&self.id, &self.parameters, load, self.has_async), Ok)?;
        Ok(value.insert(shared).clone())
    }
}

impl ResourceRegistry {
    pub fn new(handlers: &Handlers) -> Self {
        let types = handlers.0.iter().flat_map(|handler| handler.hooks).filter_map(|hook| match *hook {
            Hook::Resource { class, load, .. } => Some((class, load)),
            _ => None,
        });
        Self { types: types.collect(), entries: Mutex::default(), has_async: handlers.has_async() }
    }

    /// Gives `None` unless each resource is loaded at exactly the version that is referred to.
    pub fn find(&self, references: &[ResourceReference]) -> Option<Vec<Arc<ResourceInstance>>> {
        let all = lock(&self.entries);
        let find = |reference: &ResourceReference| {
            let entry = all.get(&reference.id)?;
            let version = entry.init.as_ref().map(|init| (init.incarnation, init.configuration))?;
            entry.instance.clone().filter(|_| version == (reference.incarnation, reference.configuration))
        };
        references.iter().map(find).collect()
    }

    pub fn execute(&self, request: &ResourceRequest) -> ResourceResult {
        let id = &request.resource;
        let malformed =
            || (ResourceRefusal::Failed, format!("the command for the resource `{id}` is malformed"));
        let argument = || yson::parse(&request.argument).map_err(|_| malformed());
        match request.command {
            0 => self.init(id, Arc::new(InitArgument::read(&argument()?).ok_or_else(malformed)?)),
            1 => {
                self.unload(id, incarnation(&argument()?).ok_or_else(malformed)?);
                Ok(())
            }
            other => Err((ResourceRefusal::Unsupported, format!("there is no resource command {other}"))),
        }
    }

    /// Whatever `change` returns is dropped outside the lock, as an instance's destructor is user code.
    fn update<T>(&self, id: &str, change: impl FnOnce(&mut ResourceEntry) -> T) -> T {
        change(lock(&self.entries).entry(id.to_owned()).or_default())
    }

    fn init(&self, id: &str, init: Arc<InitArgument>) -> ResourceResult {
        let refuse = |(refusal, reason): (_, &str)| (refusal, format!("the resource `{id}` {reason}"));
        let begun: ResourceResult<_> = self.update(id, |entry| {
            Ok(entry.must_load(&init).map_err(refuse)?.then(|| {
                (entry.init, entry.loading) = (Some(init.clone()), true);
                entry.instance.take()
            }))
        });
        let Some(former) = begun? else { return Ok(()) };
        drop(former);
        let loaded = self.load(id, &init).map(Arc::new);
        let is_retired = self.update(id, |entry| {
            let is_retired = entry.retired == Some(init.incarnation);
            (entry.instance, entry.loading) = (loaded.clone().ok().filter(|_| !is_retired), false);
            is_retired
        });
        if is_retired {
            return Err(refuse((ResourceRefusal::Stale, "was unloaded while it loaded")));
        }
        loaded.map(drop)
    }

    fn load(&self, id: &str, init: &InitArgument) -> ResourceResult<ResourceInstance> {
        let class = init.spec.at(&["parameters", "companion_resource_class"]).and_then(Node::as_str);
        let named = self.types.iter().find(|(name, _)| name.is_some() && *name == class);
        let class = class.unwrap_or_default();
        if named.is_none() && self.types.iter().all(|(name, _)| name.is_some()) {
            let text = format!("no handler takes a `Resource` of the class `{class}`, which `{id}` has");
            return Err((ResourceRefusal::UnknownClass, text));
        }
        if self.find(&init.dependencies).is_none() {
            let text = format!("a dependency of the resource `{id}` is not loaded");
            return Err((ResourceRefusal::NotInitialized, text));
        }
        let [fixed, dynamic] = [&init.spec, &init.dynamic[0]]
            .map(|spec| spec.at(&["parameters"]).cloned().unwrap_or_else(Node::empty_map));
        let parameters = resource_parameters(&fixed, &dynamic);
        let instance = ResourceInstance {
            id: id.to_owned(),
            class: class.to_owned(),
            parameters,
            value: Mutex::default(),
            has_async: self.has_async,
        };
        if let Some(&(_, load)) = named {
            instance.value(load).map_err(|error| (ResourceRefusal::Failed, error.to_string()))?;
        }
        Ok(instance)
    }

    fn unload(&self, id: &str, incarnation: Guid) {
        self.update(id, |entry| {
            if entry.init.as_ref().is_some_and(|init| init.incarnation != incarnation) {
                return None;
            }
            entry.retired = Some(incarnation);
            entry.instance.take()
        });
    }
}

impl ResourceEntry {
    /// Whether the init calls for loading, or why it is refused.
    fn must_load(&self, new: &InitArgument) -> Result<bool, (ResourceRefusal, &'static str)> {
        const STALE: (ResourceRefusal, &str) =
            (ResourceRefusal::Stale, "has been unloaded, or has a newer incarnation");
        if self.loading {
            return Err((ResourceRefusal::NotInitialized, "is still loading"));
        }
        if self.retired == Some(new.incarnation) {
            return Err(STALE);
        }
        let Some(old) = self.init.as_ref().filter(|old| old.generation >= new.generation) else {
            return Ok(true);
        };
        let is_loaded = self.instance.is_some();
        if (old.generation, old.incarnation) != (new.generation, new.incarnation) {
            Err(STALE)
        } else if new.configuration < old.configuration && is_loaded {
            Ok(false)
        } else if new.configuration < old.configuration {
            Err((ResourceRefusal::NotInitialized, "has a newer configuration that is not loaded"))
        } else if new.spec != old.spec {
            Err((ResourceRefusal::Failed, "has another static spec in this incarnation"))
        } else if new.configuration == old.configuration && new.dynamic != old.dynamic {
            Err((ResourceRefusal::Failed, "has another dynamic spec in this configuration"))
        } else {
            Ok(!is_loaded || new.configuration > old.configuration || new.dependencies != old.dependencies)
        }
    }
}

impl InitArgument {
    fn read(argument: &Node) -> Option<Self> {
        let number = |node: &Node, key| node.at(&[key]).map_or(Some(0), Node::as_u64);
        let dependency = |node: &Node| {
            Some(ResourceReference {
                id: node.get("resource_id")?.as_str()?.to_owned(),
                incarnation: incarnation(node)?,
                configuration: number(node, "configuration_generation")?,
            })
        };
        let dependencies = argument.at(&["dependencies"]).map_or(Some(&[][..]), Node::as_list)?;
        Some(Self {
            incarnation: incarnation(argument)?,
            generation: number(argument, "incarnation_generation")?,
            configuration: number(argument, "configuration_generation")?,
            spec: sorted(argument.at(&["spec"]).filter(|spec| spec.as_map().is_some())?.clone()),
            dynamic: ["dynamic_spec", "resource_revision"]
                .map(|key| sorted(argument.get(key).cloned().unwrap_or_default())),
            dependencies: dependencies.iter().map(dependency).collect::<Option<_>>()?,
        })
    }
}

fn incarnation(node: &Node) -> Option<Guid> {
    Guid::parse(node.get("incarnation_id")?.as_str()?)
}

/// The worker writes maps in hash order, which must not make two specs differ.
fn sorted(mut node: Node) -> Node {
    match &mut node.value {
        yson::Value::List(items) => *items = items.drain(..).map(sorted).collect(),
        yson::Value::Map(map) => {
            map.entries.sort_by(|a, b| a.key.cmp(&b.key));
            map.entries.iter_mut().for_each(|entry| entry.node = sorted(std::mem::take(&mut entry.node)));
        }
        _ => {}
    }
    node
}
