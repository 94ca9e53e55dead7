//! The states of one computation, and the tables that it joins.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::app::Program;
use crate::computation::{Computation, names};
use crate::job::Input;
use crate::protocol as pb;
use crate::rows::{Columns, Key};
use crate::{NamedRows, Node, yson};

#[derive(Default)]
pub struct States {
    internal: Vec<State>,
    external: Vec<State>,
    joined: Vec<State>,
}

struct State {
    name: String,
    key: Key,
    /// These are the columns that follow the key in a table. An internal state has no table.
    table: Option<Columns>,
    values: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl States {
    /// A worker sends a Swift computation's companion no state, whatever the spec declares.
    pub fn new(computation: &Computation, program: &Program, inputs: &NamedRows, rng: &mut Rng) -> Self {
        let Computation { id, spec, key, .. } = computation;
        if computation.is_swift() {
            return Self::default();
        }
        let mut table = |name: String, key: Key| {
            let schema = program.schema(id, &name);
            let (leading, rest) = schema.as_list().unwrap().split_at(key.columns.all.len());
            for (ours, theirs) in key.columns.schema.as_list().unwrap().iter().zip(leading) {
                let is_same = ["name", "type", "expression"].iter().all(|it| ours.get(it) == theirs.get(it));
                assert!(is_same, "the table of `{name}` does not start with its key");
            }
            let columns = Columns::of_table(rest, rng);
            let rows = inputs.get(&name).into_iter().flatten();
            let values = rows.map(|row| (key.of(row), columns.encode(row))).collect();
            State { name, key, table: Some(columns), values }
        };
        let external = names(spec, &["external_state_managers"]).into_iter();
        let external = external.map(|name| table(name, key.clone())).collect();
        let joined = names(spec, &["external_state_joiners"]).into_iter().map(|name| {
            let own = spec.at(&["external_state_joiners", &name, "join_on", "key_schema_override"]);
            table(name, own.map_or_else(|| key.clone(), |own| Key::new(Some(own))))
        });
        let internal = names(spec, &["parameters", "internal_states"]).into_iter();
        let internal =
            internal.map(|name| State { name, key: key.clone(), table: None, values: BTreeMap::new() });
        Self { internal: internal.collect(), external, joined: joined.collect() }
    }

    pub fn send(&self, computation: &Computation, inputs: &[Input], request: &mut pb::Request) {
        let keys = || inputs.iter().map(|input| input.key.clone()).collect();
        request.internal_states = self.internal.iter().filter_map(|state| state.send(keys())).collect();
        request.external_states = self.external.iter().filter_map(|state| state.send(keys())).collect();
        for state in &self.joined {
            let join_on = |key| computation.spec.at(&["external_state_joiners", &state.name, "join_on", key]);
            let providers = join_on("key_provider_streams").map(|streams| names(streams, &[]));
            let provides = |input: &&Input| providers.as_ref().is_none_or(|it| it.contains(&input.stream));
            let key = |input: &Input| match join_on("key_schema_override") {
                Some(_) if input.row.is_entity() => state.key.of(&computation.key.decode(&input.key)),
                Some(_) => state.key.of(&input.row),
                None => input.key.clone(),
            };
            request.joined_states.extend(state.send(inputs.iter().filter(provides).map(key).collect()));
        }
    }

    pub fn commit(&mut self, inputs: &[Input], effects: pb::Effects) {
        for (states, changed) in
            [(&mut self.internal, effects.internal_states), (&mut self.external, effects.external_states)]
        {
            for pb::State { name, items, .. } in changed {
                let state = states.iter_mut().find(|state| state.name == name);
                let state = state.unwrap_or_else(|| panic!("the spec declares no state `{name}`"));
                for item in items {
                    assert!(
                        inputs.iter().any(|it| it.key == item.key),
                        "a key of `{name}` is not the batch's"
                    );
                    state.commit(item);
                }
            }
        }
    }

    /// The keys that a visitor finds.
    pub fn keys(&self) -> BTreeSet<&Vec<u8>> {
        self.internal.iter().chain(&self.external).flat_map(|state| state.values.keys()).collect()
    }

    /// Adds each value with its key, as `--output STATE` gives them.
    pub fn export(&self, into: &mut NamedRows) {
        for State { name, key, table, values } in self.internal.iter().chain(&self.external) {
            into.entry(name.clone()).or_default().extend(values.iter().map(|(encoded, value)| {
                let value = table.as_ref().map_or_else(|| yson::parse(value).unwrap(), |it| it.decode(value));
                let mut row = key.decode(encoded);
                for field in &value.as_map().unwrap().entries {
                    let prefix = if row.get(&field.name()).is_some() { "state." } else { "" };
                    *row.entry(&format!("{prefix}{}", field.name())) = field.node.clone();
                }
                row
            }));
        }
    }
}

impl State {
    /// A key with no internal value is left out, and one with no row in a table gets a row of nulls.
    fn send(&self, keys: BTreeSet<Vec<u8>>) -> Option<pb::State> {
        let nulls = self.nulls();
        let item = |key| {
            let value = self.values.get(&key).or(nulls.as_ref())?.clone();
            Some(pb::Item { key, reset: false, value: Some(value) })
        };
        let items: Vec<_> = keys.into_iter().filter_map(item).collect();
        let schema = self.table.as_ref().map(|table| yson::to_binary(&table.schema));
        (!items.is_empty()).then(|| pb::State { name: self.name.clone(), schema, items, format: None })
    }

    fn commit(&mut self, pb::Item { key, reset, value }: pb::Item) {
        assert_eq!(reset, value.is_none(), "an item of `{}` needs a value or `reset`", self.name);
        match value.filter(|value| Some(value) != self.nulls().as_ref()) {
            Some(value) => {
                self.table.iter().for_each(|table| _ = table.decode(&value));
                self.values.insert(key, value)
            }
            None => self.values.remove(&key),
        };
    }

    fn nulls(&self) -> Option<Vec<u8>> {
        self.table.as_ref().map(|table| pb::row_of(&vec![Node::default(); table.all.len()]))
    }
}
