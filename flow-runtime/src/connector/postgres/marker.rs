//! The marker of an output: a row that each transaction updates, so that a later run can tell whether it committed.
//!
//! Every transaction has a random id. The state directory keeps the last one too, and the two must agree. They do not
//! when either side was copied or restored, whatever their checkpoints' numbers are.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use postgres_protocol::escape::escape_literal;

use super::connection::Connection;
use super::spool::failed;
use super::table::TableName;
use crate::connector::{BoxError, directory_of};
use crate::disk::{Disk, RealDisk};

const TABLE: &str = "flow_checkpoints";
const COLUMNS: &str = "pipeline text, output text, table_name text, checkpoint bigint NOT NULL, \
                       commit_id text NOT NULL, PRIMARY KEY (pipeline, output, table_name)";

pub(super) struct Marker {
    table: TableName,
    /// The pipeline, the output and the table that it writes, as SQL.
    key: String,
    /// Where the state directory keeps the output's files, but for their endings.
    stem: PathBuf,
    /// The id of the last transaction that the state directory knows to be committed.
    last: Option<String>,
}

impl Marker {
    pub(super) fn open(
        directory: &Path,
        owner: &str,
        output: &str,
        database: &str,
        written: &TableName,
    ) -> Result<Self, BoxError> {
        let key = [owner, output, &written.name].map(escape_literal).join(", ");
        let hash = crc32fast::hash(format!("{output}\0{database}\0{}", written.sql()).as_bytes());
        let (table, stem) =
            (TableName { name: TABLE.to_owned(), ..written.clone() }, format!("postgres-{hash:08x}"));
        let mut marker = Self { table, key, stem: directory.join(stem), last: None };
        marker.last = match fs::read_to_string(marker.last_path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.map_err(failed("read", &marker.last_path()))?),
        };
        Ok(marker)
    }

    fn last_path(&self) -> PathBuf {
        self.stem.with_extension("committed")
    }

    pub(super) fn spool_path(&self) -> PathBuf {
        self.stem.with_extension("arrows")
    }

    pub(super) fn is_last(&self, commit_id: &str) -> bool {
        self.last.as_deref() == Some(commit_id)
    }

    pub(super) fn create_table(&self, connection: &Connection) -> Result<(), BoxError> {
        self.table.create_if_missing(connection, COLUMNS)
    }

    /// Waits for any other transaction of this output, such as that of a killed run, and keeps others out until this
    /// one ends. Says whether the transaction `pending` has committed.
    pub(super) fn lock(&self, connection: &Connection, pending: Option<&str>) -> Result<bool, BoxError> {
        connection.lock(&format!("{}{}", self.stem.file_name().unwrap_or_default().display(), self.key))?;
        let ours = format!("FROM {} WHERE (pipeline, output, table_name) = ({})", self.table.sql(), self.key);
        let Some(row) = connection.query(&format!("SELECT commit_id, checkpoint {ours}"), &[])? else {
            if self.last.is_some() {
                tracing::warn!(
                    "{} has no row for ({}), so the rows of earlier runs may be missing; going on without them",
                    self.table.sql(),
                    self.key
                );
            }
            return Ok(false);
        };
        match row.try_get(0)? {
            found if pending == Some(found) => Ok(true),
            found if self.is_last(found) => Ok(false),
            _ => Err(format!(
                "the table has the rows of a checkpoint {} that is not the last that this state directory wrote, so \
                 one of them was copied or restored from a backup, and rows would be repeated or missing. To go on \
                 all the same, run `DELETE {ours}`",
                row.try_get::<_, i64>(1)?
            )
            .into()),
        }
    }

    pub(super) fn update(
        &self,
        connection: &Connection,
        checkpoint: u64,
        commit_id: &str,
    ) -> Result<(), BoxError> {
        // A server that answers before its log is on the disk could lose rows whose spool is gone.
        connection.execute(&format!(
            "INSERT INTO {} VALUES ({}, {checkpoint}, {}) ON CONFLICT (pipeline, output, table_name) \
             DO UPDATE SET checkpoint = excluded.checkpoint, commit_id = excluded.commit_id;
             SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'",
            self.table.sql(),
            self.key,
            escape_literal(commit_id)
        ))
    }

    /// A crash may leave the file empty, but only while a checkpoint's receipt still has the id.
    pub(super) fn note_committed(&mut self, commit_id: &str) -> Result<(), BoxError> {
        let path = self.last_path();
        let written = RealDisk.open_at(&path, 0).and_then(|mut file| {
            file.write_all(commit_id.as_bytes())?;
            file.sync()?;
            RealDisk.sync_dir(directory_of(&path))
        });
        self.last = Some(commit_id.to_owned());
        written.map_err(failed("write", &path))
    }
}
