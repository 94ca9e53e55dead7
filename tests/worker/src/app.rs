//! The program under test, by its command line.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Output};

use crate::protocol::parse;
use crate::{NamedRows, Node, yson};

pub struct Program {
    binary: String,
    pub pipeline: Option<String>,
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    schemas: RefCell<BTreeMap<String, Node>>,
}

impl Program {
    pub fn new(binary: &str) -> Self {
        let (pipeline, arguments, variables, schemas) = Default::default();
        Self { binary: binary.to_owned(), pipeline, arguments, variables, schemas }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.env_remove("RUST_LOG").env_remove("FLOW_COMPANION_LISTEN").envs(self.variables.clone());
        command
    }

    /// What a launch hands to `flow_server`, once the program's own check has passed it.
    pub fn config(&self) -> Node {
        self.call(&["check".to_owned(), "--cluster".to_owned()]);
        parse(&self.call(&["spec".to_owned()]))
    }

    /// The schema with which a user is told to create a computation's queue or table.
    pub fn schema(&self, computation: &str, name: &str) -> Node {
        let name = format!("{computation}/{}", name.trim_start_matches('/'));
        let ask = |name: &String| parse(&self.call(&["schema".to_owned(), name.clone()]));
        self.schemas.borrow_mut().entry(name).or_insert_with_key(ask).clone()
    }

    pub fn run(&self, inputs: &NamedRows, outputs: &[&str]) -> NamedRows {
        let directory = tempfile::tempdir().unwrap();
        let file = |name: &str| directory.path().join(format!("{}.yson", name.replace('/', "_")));
        let mut arguments = vec!["run".to_owned(), "--fail-on-late".to_owned()];
        for (name, rows) in inputs {
            let text: String = rows.iter().map(|row| yson::to_text(row) + ";\n").collect();
            fs::write(file(name), text).unwrap();
            arguments.push(format!("--input={name}={}", file(name).display()));
        }
        arguments.extend(outputs.iter().map(|name| format!("--output={name}={}", file(name).display())));
        self.call(&arguments);
        let rows = |name| parse(&format!("[{}]", fs::read_to_string(file(name)).unwrap()));
        outputs.iter().map(|&name| (name.to_owned(), rows(name).as_list().unwrap().to_vec())).collect()
    }

    fn call(&self, arguments: &[String]) -> String {
        let Output { status, stdout, stderr } =
            self.command().args(&self.pipeline).args(arguments).args(&self.arguments).output().unwrap();
        assert!(status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }
}
