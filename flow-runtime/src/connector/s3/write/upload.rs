//! Putting one object from a spool into the bucket, in a way that can be repeated.

use std::fs::File;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{Attribute, Attributes, GetOptions, ObjectStore, PutMode, PutOptions};

use super::spool::SpoolExtents;
use crate::connector::s3::client::Answer;
use crate::connector::s3::failure::{FailureKind, RequestFailure};

/// S3 takes up to 10,000 parts, each but the last of at least 5 MiB.
const PART_BYTES: u64 = 8 << 20;
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
/// The metadata that names an object's spool, by which a repeated upload knows its own object from another's.
const SPOOL_ID: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("flow-upload"));

#[derive(Clone)]
pub(super) struct Upload {
    pub key: Key,
    pub spool: Arc<Mutex<File>>,
    pub spool_id: String,
    pub extents: SpoolExtents,
    /// If not, it fails with [`FailureKind::OtherObject`] where another object has its key.
    pub replaces: bool,
}

impl Upload {
    /// About how much memory it takes while it runs.
    pub(super) fn memory(&self) -> u64 {
        self.extents.size().min(PART_BYTES * PARTS_AT_ONCE as u64)
    }

    pub(super) async fn run(self, store: AmazonS3) -> Answer<()> {
        let size = self.extents.size();
        if size > PART_BYTES {
            return self.put_in_parts(&store).await;
        }
        let bytes = object_store::PutPayload::from(self.extents.read(&self.spool, 0..size)?);
        let put = |mode| {
            let options = PutOptions { mode, attributes: self.attributes(), ..PutOptions::default() };
            store.put_opts(&self.key, bytes.clone(), options)
        };
        match put(if self.replaces { PutMode::Overwrite } else { PutMode::Create }).await {
            Ok(_) => Ok(()),
            Err(object_store::Error::AlreadyExists { .. }) if self.is_there(&store).await? => Ok(()),
            Err(object_store::Error::AlreadyExists { .. }) => {
                Err(RequestFailure::new(FailureKind::Outage, "something else is writing to its key"))
            }
            // The user has turned conditions off, for a server that has none.
            Err(object_store::Error::NotImplemented { .. }) if self.is_there(&store).await? => Ok(()),
            Err(object_store::Error::NotImplemented { .. }) => Ok(put(PutMode::Overwrite).await.map(drop)?),
            Err(error) => Err(error.into()),
        }
    }

    async fn put_in_parts(&self, store: &AmazonS3) -> Answer<()> {
        if self.is_there(store).await? {
            return Ok(());
        }
        let (key, size) = (&self.key, self.extents.size());
        let id = store.create_multipart_opts(key, self.attributes().into()).await?;
        let (id, part_bytes) = (&id, PART_BYTES.max(size.div_ceil(MAX_PARTS)));
        let put_part = |number: u64| async move {
            let bytes = self.extents.read(&self.spool, number * part_bytes..(number + 1) * part_bytes)?;
            Answer::Ok(store.put_part(key, id, number as usize, bytes.into()).await?)
        };
        let complete = async {
            let parts = stream::iter(0..size.div_ceil(part_bytes)).map(put_part).buffered(PARTS_AT_ONCE);
            let parts = parts.try_collect().await?;
            // The library sets no condition on this step, so the look comes as late as it can.
            self.is_there(store).await?;
            Answer::Ok(store.complete_multipart(key, id, parts).await?)
        };
        let completed = complete.await;
        if completed.is_err() {
            // Parts that stay are paid for until the bucket's lifecycle rule removes them.
            _ = store.abort_multipart(key, id).await;
        }
        completed.map(drop)
    }

    /// Whether an earlier attempt has succeeded. An object that it must not replace is an error.
    async fn is_there(&self, store: &AmazonS3) -> Answer<bool> {
        if self.replaces {
            return Ok(false);
        }
        match spool_of(store, &self.key).await? {
            None => Ok(false),
            Some(id) if id == self.spool_id => Ok(true),
            Some(_) => Err(RequestFailure::new(
                FailureKind::OtherObject,
                "something else has written an object with that key, which is left as it is. Move it away, or choose \
                 another prefix, and run the command again",
            )),
        }
    }

    fn attributes(&self) -> Attributes {
        Attributes::from_iter([(SPOOL_ID, self.spool_id.clone())])
    }
}

/// The id of the spool that the object came from, which is empty for anyone else's, if there is an object.
pub(super) async fn spool_of(store: &AmazonS3, key: &Key) -> Answer<Option<String>> {
    match store.get_opts(key, GetOptions { head: true, ..GetOptions::default() }).await {
        Ok(object) => Ok(Some(object.attributes.get(&SPOOL_ID).map(|id| id.to_string()).unwrap_or_default())),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Fails unless objects may be written at `key`, and leaves nothing there.
pub(super) async fn check_writable(store: AmazonS3, key: Key) -> Answer<()> {
    let id = store.create_multipart(&key).await?;
    // An upload with no parts costs nothing, so the right to abort it is not needed.
    _ = store.abort_multipart(&key, &id).await;
    Ok(())
}
