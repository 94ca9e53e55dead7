//! Several sources as one, for an input that is made of several kinds of location.

use std::collections::HashSet;

use flow_core::schema::Schema;

use super::input::{Change, InputConnector, Position};
use crate::error::Error;

pub(super) struct Union {
    sources: Vec<Box<dyn InputConnector>>,
    has_listed: bool,
}

impl Union {
    pub(super) fn of(mut sources: Vec<Box<dyn InputConnector>>) -> Box<dyn InputConnector> {
        match sources.len() {
            1 => sources.remove(0),
            _ => Box::new(Self { sources, has_listed: false }),
        }
    }
}

impl InputConnector for Union {
    fn changes(&mut self) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        for source in &mut self.sources {
            changes.extend(source.changes()?);
        }
        if !std::mem::replace(&mut self.has_listed, true) {
            let mut ids = HashSet::new();
            for change in &changes {
                if let Change::Added(partition) = change
                    && !ids.insert(partition.id())
                {
                    return Err(Error::Usage(format!("{} is given twice for one input", partition.name())));
                }
            }
        }
        Ok(changes)
    }

    fn may_grow(&self) -> bool {
        self.sources.iter().any(|source| source.may_grow())
    }

    fn committed(&mut self, positions: &[(String, Position)]) {
        self.sources.iter_mut().for_each(|source| source.committed(positions));
    }

    fn columns(&self) -> Option<Schema> {
        self.sources.iter().find_map(|source| source.columns())
    }

    fn status(&self) -> Option<String> {
        self.sources.iter().find_map(|source| source.status())
    }
}
