//! Publishing the objects of a spool, and finishing that after a crash.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3;
use object_store::path::Path as Key;
use serde::{Deserialize, Serialize};

use super::spool::SpoolExtents;
use super::upload::{Upload, spool_of};
use crate::connector::SinkContext;
use crate::connector::file::path::directory_of;
use crate::connector::s3::client::{Answer, Bucket, Request};
use crate::disk::{Disk, RealDisk};
use crate::error::Error;

const UPLOADS_AT_ONCE: usize = 16;
const UPLOADING_BYTES: u64 = 32 << 20;

/// This is stored in checkpoints.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SpoolReceipt {
    pub spool: String,
    /// Their keys are relative to the output, so a later run can send them to another place.
    pub objects: Vec<(String, SpoolExtents)>,
}

pub(super) struct Publisher {
    pub bucket: Arc<Bucket>,
    pub context: SinkContext,
    /// The prefix, or the key of the one object.
    pub key: String,
    /// One object takes the place of any other with its key. Parts replace nothing.
    pub replaces: bool,
}

impl Publisher {
    /// No later run would finish an output that has no checkpoints, so its first parts must not stay without the rest.
    pub(super) fn publish_all_or_none(&self, receipt: &SpoolReceipt, spool: File) -> Result<(), Error> {
        let (all, mut sent) = (Vec::from_iter(0..receipt.objects.len()), Vec::new());
        let outcome = self.upload(receipt, &all, spool, |number| {
            sent.push(number);
            Ok(())
        });
        for number in sent.into_iter().filter(|_| outcome.is_err()) {
            let name = &receipt.objects[number].0;
            if self
                .request("remove", name, |store, key| async move { Ok(store.delete(&key).await?) })
                .is_err()
            {
                break;
            }
        }
        outcome
    }

    /// The log has a line for each object that was sent, so that one which a consumer has taken is not sent again.
    pub(super) fn publish_committed(
        &self,
        receipt: &SpoolReceipt,
        spool: Option<File>,
        rows: &Path,
        log: &Path,
    ) -> Result<(), Error> {
        let logged = fs::read_to_string(log).unwrap_or_default();
        // A line that a crash has cut short lacks its last character.
        let sent: HashSet<usize> =
            logged.lines().filter_map(|line| line.strip_suffix('.')?.parse().ok()).collect();
        let unsent = Vec::from_iter((0..receipt.objects.len()).filter(|number| !sent.contains(number)));
        let needed = receipt.objects.iter().map(|(_, extents)| extents.end()).max();
        let spool =
            match spool.map_or_else(|| File::open(rows), Ok).and_then(|it| Ok((it.metadata()?.len(), it))) {
                Ok((length, spool)) if Some(length) >= needed => spool,
                Ok((length, _)) => return self.check_lost(receipt, &unsent, rows, length == 0),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return self.check_lost(receipt, &unsent, rows, false);
                }
                Err(error) => return Err(Error::io("read", rows)(error)),
            };
        let mut file =
            File::options().append(true).create(true).open(log).map_err(Error::io("write", log))?;
        self.upload(receipt, &unsent, spool, |number| {
            file.write_all(format!("\n{number}.").as_bytes()).map_err(Error::io("write", log))
        })?;
        file.sync_data()
            .and_then(|()| RealDisk.sync_dir(directory_of(log)))
            .map_err(Error::io("write", log))?;
        // If this fails, the next checkpoint removes it.
        _ = fs::remove_file(rows);
        Ok(())
    }

    /// Refuses to go on without a spool whose objects are not all in the bucket, unless the user has emptied it.
    fn check_lost(
        &self,
        receipt: &SpoolReceipt,
        unsent: &[usize],
        rows: &Path,
        is_given_up: bool,
    ) -> Result<(), Error> {
        for (name, _) in unsent.iter().map(|&number| &receipt.objects[number]) {
            let found =
                self.request("read", name, |store, key| async move { spool_of(&store, &key).await })?;
            let (url, rows) = (self.bucket.url(&format!("{}{name}", self.key)), rows.display());
            match found.as_ref() == Some(&receipt.spool) {
                true => {}
                false if is_given_up => tracing::warn!("going on without the rows of {url}"),
                false => {
                    return Err(Error::Failed(format!(
                        "the last run was cut short before it wrote {url}, whose rows it kept in {rows}, and that \
                         file is gone or damaged. Restore it, or make it an empty file to go on without those rows"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Uploads the objects with these numbers, several at once, and tells `sent` of each that has arrived.
    fn upload(
        &self,
        receipt: &SpoolReceipt,
        numbers: &[usize],
        spool: File,
        mut sent: impl FnMut(usize) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (spool, mut numbers) = (Arc::new(Mutex::new(spool)), numbers.iter());
        let (mut running, mut outcome) = (VecDeque::<(usize, Upload, Request<()>)>::new(), Ok(()));
        let start = |upload: &Upload| self.bucket.start(|store| upload.clone().run(store));
        loop {
            let memory: u64 = running.iter().map(|(_, upload, _)| upload.memory()).sum();
            let has_room = outcome.is_ok() && running.len() < UPLOADS_AT_ONCE && memory < UPLOADING_BYTES;
            if has_room && let Some(&number) = numbers.next() {
                let (name, extents) = receipt.objects[number].clone();
                let (key, spool, spool_id) = (self.key_of(&name)?, spool.clone(), receipt.spool.clone());
                let upload = Upload { key, spool, spool_id, extents, replaces: self.replaces };
                let request = start(&upload);
                running.push_back((number, upload, request));
                continue;
            }
            // After a failure those that are under way are still awaited, so that `sent` hears of all that arrive.
            let Some((number, upload, request)) = running.pop_front() else { return outcome };
            let mut request = Some(request);
            let answer = self.persist(|| request.take().unwrap_or_else(|| start(&upload)).wait());
            let arrived = answer.map_err(self.bucket.cannot("publish", upload.key.as_ref()));
            outcome = outcome.and(arrived.and_then(|()| sent(number)));
        }
    }

    fn key_of(&self, name: &str) -> Result<Key, Error> {
        Key::parse(format!("{}{name}", self.key)).map_err(|error| Error::Failed(error.to_string()))
    }

    fn persist<T>(&self, attempt: impl FnMut() -> Answer<T>) -> Answer<T> {
        self.bucket.persist(&|attempt| self.context.retry(attempt), attempt)
    }

    /// Makes one request about the object `name`.
    pub(super) fn request<T: Send + 'static, Work: Future<Output = Answer<T>> + Send + 'static>(
        &self,
        action: &str,
        name: &str,
        work: impl Fn(AmazonS3, Key) -> Work,
    ) -> Result<T, Error> {
        let key = self.key_of(name)?;
        let answer = self.persist(|| self.bucket.start(|store| work(store, key.clone())).wait());
        answer.map_err(self.bucket.cannot(action, key.as_ref()))
    }
}
