//! Keeps the set of partitions in step with the objects that exist.
//!
//! Every listing is whole, so that a new object is found wherever its key sorts.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::object::{InputObject, ObjectPosition, ObjectSource, replaced};
use super::ranges::{KeptDownloads, ObjectVersion};
use crate::connector::file::path::unknown_format;
use crate::connector::file::read::listing::{Selection, warn_of_unknown};
use crate::connector::file::read::{gone_unread, left_unread, table_log};
use crate::connector::input::{InputContext, Mode};
use crate::connector::s3::client::{Bucket, Retry};
use crate::connector::s3::failure::{FailureKind, RequestFailure};
use crate::connector::s3::location::{S3Location, SCHEME};
use crate::connector::{BoxError, FileOptions, PartitionChange, PartitionedSource, SourceContext};
use crate::error::Error;
use crate::format::{FileKind, Format, ReadRequest};

/// Each page of 1,000 keys is a request that is paid for, so a followed input asks for about one a second.
const PAUSE_FOR_EACH_KEY: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

type Changes = Vec<PartitionChange<ObjectSource>>;

pub(super) struct ObjectListing {
    places: Vec<ListedPlace>,
    options: FileOptions,
    mode: Mode,
    wanted: Arc<ReadRequest>,
    kept: Arc<KeptDownloads>,
    /// The objects that earlier runs have listed, by address, until the first listing.
    resumed: HashMap<String, Option<ObjectPosition>>,
    known: HashMap<String, Arc<InputObject>>,
    /// The addresses of these are not free while the engine may still be reading them.
    removed: HashMap<String, Weak<InputObject>>,
    /// What has been named in a warning, so that each listing does not name it again.
    skipped: HashSet<String>,
    /// There is none before the first listing.
    next_listing: Option<Instant>,
}

struct ListedPlace {
    location: S3Location,
    selection: Selection,
    bucket: Arc<Bucket>,
}

/// What one listing found.
#[derive(Default)]
struct FoundObjects {
    /// By address, each with the number of the place that lists it.
    objects: BTreeMap<String, (ObjectMeta, Format, usize)>,
    /// The addresses of those whose names tell no format.
    unknown: Vec<String>,
    keys: u32,
}

impl ObjectListing {
    pub(super) fn new(
        locations: &[&S3Location],
        options: &FileOptions,
        context: &InputContext,
        is_resumed: bool,
    ) -> Result<Self, Error> {
        let mut places = Vec::<ListedPlace>::new();
        for &location in locations {
            let beside = places.iter().find(|place| place.location.bucket == location.bucket);
            let bucket = beside.map_or_else(
                || Bucket::new(&location.bucket, is_resumed),
                |place| Ok(place.bucket.clone()),
            )?;
            places.push(ListedPlace { location: location.clone(), selection: location.selection()?, bucket });
        }
        Ok(Self {
            places,
            options: options.clone(),
            mode: context.mode,
            wanted: Arc::new(ReadRequest::new(
                context.schema.clone(),
                options.text.clone(),
                context.keep_going,
            )),
            kept: Arc::default(),
            resumed: HashMap::new(),
            known: HashMap::new(),
            removed: HashMap::new(),
            skipped: HashSet::new(),
            next_listing: None,
        })
    }

    fn find(&self, retry: Retry<'_>) -> Result<FoundObjects, Error> {
        let mut found = FoundObjects::default();
        for (index, place) in self.places.iter().enumerate() {
            let (unknown, mut has_objects, mut exists) = (found.unknown.len(), false, false);
            place.list(retry, |object| {
                let (key, url) =
                    (Path::new(object.location.as_ref()), place.bucket.url(object.location.as_ref()));
                found.keys += 1;
                table_log::check_key(&place.bucket.url(""), key, &place.selection.root)?;
                let is_covered = place.selection.covers(key);
                exists |= is_covered;
                // An empty object has no rows. Most stand for folders.
                if !is_covered || object.size == 0 {
                    return Ok(());
                }
                let by_name = || FileKind::of_path(key).filter(|kind| kind.format.is_built());
                match place.location.forced.or_else(by_name) {
                    None => found.unknown.push(url),
                    Some(kind) => {
                        has_objects = true;
                        found.objects.entry(url).or_insert((object, kind.format, index));
                    }
                }
                Ok(())
            })?;
            if self.next_listing.is_none() && self.resumed.is_empty() && !has_objects {
                self.check_empty_place(&place.location, found.unknown.get(unknown), exists)?;
            }
        }
        Ok(found)
    }

    /// Decides whether a place with no objects to read is a mistake.
    fn check_empty_place(
        &self,
        place: &S3Location,
        unknown: Option<&String>,
        exists: bool,
    ) -> Result<(), Error> {
        match unknown {
            Some(unknown) if self.mode != Mode::Follow => {
                Err(unknown_format(unknown.as_ref(), place.to_string().as_ref()))
            }
            _ if self.mode == Mode::Finite && !exists => {
                Err(Error::connector(place, format!("there is no object at {place}")))
            }
            _ => {
                tracing::warn!("there is no object to read at {place} yet");
                Ok(())
            }
        }
    }

    /// Forgets the objects of earlier runs that are not listed now, unless that would lose rows.
    fn check_resumed(&mut self, found: &FoundObjects, changes: &mut Changes) -> Result<(), Error> {
        let mut resumed = Vec::from_iter(std::mem::take(&mut self.resumed));
        resumed.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        // One that this run skips for its name is still there, and must not be taken for removed.
        let skipped: HashSet<_> = found.unknown.iter().filter(|_| !resumed.is_empty()).collect();
        for (url, position) in resumed {
            let is_input = !skipped.contains(&url) && self.places.iter().any(|place| place.covers(&url));
            let is_finished = position.as_ref().is_some_and(ObjectPosition::is_end);
            match (found.objects.get(&url), position) {
                (Some((object, ..)), Some(position)) if position.version != ObjectVersion::of(object) => {
                    return Err(replaced(&url));
                }
                (Some(_), _) => {}
                // Its position is kept, so that it is not read again if a later run names it.
                (None, _) if is_finished && !is_input => {}
                (None, _) if is_finished || self.options.given_up.contains(&url) => {
                    changes.push(PartitionChange::gone(url));
                }
                (None, _) if is_input => return Err(gone_unread(url.as_ref())),
                (None, Some(_)) => return Err(left_unread(url.as_ref())),
                (None, None) => changes.push(PartitionChange::gone(url)),
            }
        }
        Ok(())
    }

    fn add(&mut self, found: FoundObjects, changes: &mut Changes) -> Result<(), Error> {
        for (url, (object, format, place)) in found.objects {
            match self.known.get(&url) {
                Some(known) if known.version != ObjectVersion::of(&object) => return Err(replaced(&url)),
                Some(_) => continue,
                None if self.removed.contains_key(&url) => continue,
                None => {}
            }
            let ListedPlace { selection, bucket, .. } = &self.places[place];
            let wanted = selection.request_for(object.location.as_ref().as_ref(), &self.wanted);
            let object = Arc::new(InputObject {
                bucket: bucket.clone(),
                version: ObjectVersion::of(&object),
                key: object.location,
                format,
                wanted,
                kept: self.kept.clone(),
            });
            self.known.insert(url.clone(), object.clone());
            changes
                .push(PartitionChange::sized(url, object.version.size, move || ObjectSource::new(&object)));
        }
        Ok(())
    }
}

impl PartitionedSource for ObjectListing {
    type Partition = ObjectSource;

    fn resume(&mut self, positions: Vec<(String, Option<ObjectPosition>)>) {
        self.resumed = positions.into_iter().filter(|(id, _)| id.starts_with(SCHEME)).collect();
    }

    fn list(&mut self, context: &SourceContext) -> Result<Changes, BoxError> {
        let mut changes = Vec::new();
        if self.next_listing.is_some_and(|next| Instant::now() < next) {
            return Ok(changes);
        }
        let started = Instant::now();
        let found = self.find(&|attempt| context.retry(attempt))?;
        self.next_listing = Some(started + LONGEST_PAUSE.min(PAUSE_FOR_EACH_KEY * found.keys));
        self.check_resumed(&found, &mut changes)?;

        // If one of these has rows left, its source fails on them.
        self.removed.retain(|_, object| object.strong_count() > 0);
        for (url, object) in self.known.extract_if(|url, _| !found.objects.contains_key(url)) {
            self.removed.insert(url.clone(), Arc::downgrade(&object));
            changes.push(PartitionChange::gone(url));
        }
        let before = std::mem::replace(&mut self.skipped, found.unknown.iter().cloned().collect());
        warn_of_unknown(found.unknown.iter().filter(|url| !before.contains(*url)));
        self.add(found, &mut changes)?;
        Ok(changes)
    }
}

impl ListedPlace {
    fn covers(&self, url: &str) -> bool {
        url.strip_prefix(&self.bucket.url("")).is_some_and(|key| self.selection.covers(key.as_ref()))
    }

    /// Visits the objects that it covers, and for a glob some others.
    fn list(
        &self,
        retry: Retry<'_>,
        mut visit: impl FnMut(ObjectMeta) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (bucket, key) = (&self.bucket, self.location.key.as_str());
        if self.selection.is_glob() || self.location.is_prefix() {
            return bucket.list(key.split(['*', '?', '[']).next().unwrap_or_default(), retry, visit);
        }
        // As on a disk, a name with no slash at its end may be either.
        let head = || {
            let key = Key::parse(key).map_err(object_store::Error::from)?;
            bucket.start(|store| async move { Ok(store.head(&key).await?) }).wait()
        };
        match bucket.persist(retry, head) {
            Ok(object) if object.size > 0 => return visit(object),
            Ok(empty) => visit(empty)?,
            Err(RequestFailure { kind: FailureKind::NoObject, .. }) => {}
            Err(failure) => return Err(bucket.cannot("read", key)(failure)),
        }
        bucket.list(&format!("{key}/"), retry, visit)
    }
}
