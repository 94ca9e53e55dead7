//! One bucket, with a thread that makes its requests for callers that block.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::{BackoffConfig, ClientConfigKey, ObjectMeta, RetryConfig};
use tokio::runtime::{self, Handle};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::AbortHandle;

use super::failure::{FailureKind, RequestFailure};
use super::location::SCHEME;
use crate::connector::address::without_password;
use crate::connector::{BoxError, Outage};
use crate::error::Error;
use crate::system::spawn;

/// More connections than this add little, and each takes a descriptor.
const MAX_REQUESTS: usize = 32;
/// The library's retries get a request past a hiccup. What lasts longer is an outage, which the run shows.
const QUIET_RETRIES: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(1),
        base: 2.0,
    },
    max_retries: 4,
    retry_timeout: Duration::from_secs(10),
};

pub(super) type Answer<T> = Result<T, RequestFailure>;

/// The `retry` of a source's or a sink's context.
pub(super) type Retry<'a> = &'a dyn Fn(&mut dyn FnMut() -> Result<(), BoxError>) -> Result<(), BoxError>;

pub(super) struct Bucket {
    name: String,
    store: AmazonS3,
    runtime: Handle,
    turns: Arc<Semaphore>,
    /// Whether an earlier run has used it.
    is_known: bool,
    /// Until it has, a server that is out of reach is taken for a wrong address, unless the bucket is known.
    has_answered: AtomicBool,
    /// What to check if it never answers.
    advice: String,
    /// The thread ends when this is dropped.
    _alive: oneshot::Sender<()>,
}

/// A request that is under way. Dropping it cancels it.
pub(super) struct Request<T> {
    answer: mpsc::Receiver<Answer<T>>,
    task: AbortHandle,
}

impl Bucket {
    /// Takes its settings from the `AWS_*` variables, and makes no request yet.
    pub(super) fn new(name: &str, is_known: bool) -> Result<Arc<Self>, Error> {
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(QUIET_RETRIES);
        let setting = |key| builder.get_config_value(&key);
        let endpoint =
            setting(AmazonS3ConfigKey::S3Endpoint).or_else(|| setting(AmazonS3ConfigKey::Endpoint));
        let mut advice = match endpoint.as_deref().map(without_password) {
            Some(shown) if shown.starts_with("http://") || shown.starts_with("https://") => {
                format!("check that {shown} is the right AWS_ENDPOINT_URL")
            }
            Some(shown) => {
                return Err(Error::Usage(format!(
                    "the S3 endpoint `{shown}` must start with https:// or http://"
                )));
            }
            None => "check AWS_REGION, or set AWS_ENDPOINT_URL for a server that is not Amazon's".to_owned(),
        };
        let has_key = setting(AmazonS3ConfigKey::AccessKeyId).is_some();
        if !has_key {
            advice += ", and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY unless this machine has a role";
        }
        if endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")) {
            builder = builder.with_allow_http(true);
            if has_key {
                // Nothing is asked over TLS then, and the client would refuse to start on a system with no certificates.
                let key = AmazonS3ConfigKey::Client(ClientConfigKey::NoSystemCertificates);
                builder = builder.with_config(key, "true");
            }
        }
        if std::env::var_os("AWS_TIMEOUT").is_none() {
            builder = builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "60s");
        }
        let store = builder.build().map_err(|error| {
            Error::Usage(format!(
                "the AWS_* variables do not fit {SCHEME}{name}: {}",
                RequestFailure::from(error)
            ))
        })?;

        let (alive, dropped) = oneshot::channel();
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|error| Error::Failed(format!("cannot start the S3 client: {error}")))?;
        let handle = runtime.handle().clone();
        spawn("s3", move || drop(runtime.block_on(dropped)))?;
        Ok(Arc::new(Self {
            name: name.to_owned(),
            store,
            runtime: handle,
            turns: Arc::new(Semaphore::new(MAX_REQUESTS)),
            is_known,
            has_answered: AtomicBool::new(false),
            advice,
            _alive: alive,
        }))
    }

    pub(super) fn url(&self, key: &str) -> String {
        format!("{SCHEME}{}/{key}", self.name)
    }

    /// Requests take their turns in the order in which they are started.
    pub(super) fn start<T, Work>(&self, work: impl FnOnce(AmazonS3) -> Work) -> Request<T>
    where
        T: Send + 'static,
        Work: Future<Output = Answer<T>> + Send + 'static,
    {
        let ((sender, answer), turns, work) = (mpsc::channel(), self.turns.clone(), work(self.store.clone()));
        let task = self.runtime.spawn(async move {
            let _turn = turns.acquire().await;
            drop(sender.send(work.await));
        });
        Request { answer, task: task.abort_handle() }
    }

    /// Repeats `attempt` through an outage.
    pub(super) fn persist<T>(&self, retry: Retry<'_>, mut attempt: impl FnMut() -> Answer<T>) -> Answer<T> {
        let mut last = None;
        let outcome = retry(&mut || {
            last = Some(match attempt() {
                Err(RequestFailure { kind: FailureKind::Outage, reason }) => {
                    return Err(match self.has_answered.load(Ordering::Relaxed) {
                        true => Outage(reason).into(),
                        false if self.is_known => Outage(format!("{reason}; {}", self.advice)).into(),
                        false => format!("{reason}; {}", self.advice).into(),
                    });
                }
                answer => answer,
            });
            self.has_answered.store(true, Ordering::Relaxed);
            Ok(())
        });
        outcome.map_err(|error| RequestFailure::new(FailureKind::Refused, error.to_string()))?;
        last.expect("a retry ends well only after an answer")
    }

    /// Visits every object whose key starts with `prefix`, a page at a time.
    pub(super) fn list(
        &self,
        prefix: &str,
        retry: Retry<'_>,
        mut visit: impl FnMut(ObjectMeta) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut page_token = None;
        loop {
            let page = self.persist(retry, || {
                let prefix = (!prefix.is_empty()).then(|| prefix.to_owned());
                let options = PaginatedListOptions { page_token: page_token.clone(), ..Default::default() };
                self.start(|store| async move { Ok(store.list_paginated(prefix.as_deref(), options).await?) })
                    .wait()
            });
            let page = page.map_err(self.cannot("list", prefix))?;
            page.result.objects.into_iter().try_for_each(&mut visit)?;
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                return Ok(());
            }
        }
    }

    /// For `map_err`: `cannot <action> <url>: <reason>`.
    pub(super) fn cannot(&self, action: &str, key: &str) -> impl FnOnce(RequestFailure) -> Error {
        move |failure| {
            Error::connector(self.url(key), format!("cannot {action} {}: {failure}", self.url(key)))
        }
    }
}

impl<T> Request<T> {
    pub(super) fn wait(self) -> Answer<T> {
        // The library panics on a few settings, such as a key id with a line break.
        let unmade =
            || RequestFailure::new(FailureKind::Refused, "no request can be made of the AWS_* variables");
        self.answer.recv().unwrap_or_else(|_| Err(unmade()))
    }
}

impl<T> Drop for Request<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
