//! A blocking connection, whose errors tell an outage from a refusal.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};

use super::address::TableAddress;
use super::{password, tls};
use crate::connector::{BoxError, Outage};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that cannot be reached for this long at the start more likely has another address.
const FIRST_CONTACT: Duration = Duration::from_secs(10);
/// How long a peer may leave packets unanswered.
const SILENCE: Duration = Duration::from_secs(60);
const GOODBYE: Duration = Duration::from_millis(200);

/// A transaction stays open between checkpoints, which the server's own timeouts must not cut short. A wait for a lock
/// is cut short, so that it is shown and can be stopped. Keepalives free the locks of a client that has vanished.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = '5s';
    SET LOCAL tcp_keepalives_idle = 30; SET LOCAL tcp_keepalives_interval = 10; SET LOCAL tcp_keepalives_count = 3";

const PASSING: [SqlState; 8] = [
    SqlState::ADMIN_SHUTDOWN,
    SqlState::CRASH_SHUTDOWN,
    SqlState::CANNOT_CONNECT_NOW,
    SqlState::TOO_MANY_CONNECTIONS,
    SqlState::IDLE_SESSION_TIMEOUT,
    SqlState::CONNECTION_FAILURE,
    SqlState::T_R_DEADLOCK_DETECTED,
    SqlState::T_R_SERIALIZATION_FAILURE,
];

/// What the server answered, where asking again would not help.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(super) struct Refusal {
    pub code: SqlState,
    pub text: String,
    /// What the server was doing, such as `COPY totals, line 3`.
    pub context: String,
}

pub(super) struct Connection {
    pub client: Client,
    /// After `client`, whose end lets it say goodbye.
    socket: SocketTask,
}

/// It runs only while a request is awaited.
struct SocketTask {
    runtime: Runtime,
    task: JoinHandle<Result<(), tokio_postgres::Error>>,
}

impl Connection {
    pub(super) fn open(address: &TableAddress) -> Result<Self, BoxError> {
        let user =
            password::given_or(&address.user, "PGUSER").ok_or("it names no user, and PGUSER is not set")?;
        let (ssl_mode, tls) = tls::settings(address)?;
        let mut config = Config::new();
        config.host(&address.host).port(address.port).dbname(&address.database).user(&user);
        config
            .ssl_mode(ssl_mode)
            .application_name("flow")
            .tcp_user_timeout(SILENCE)
            .keepalives_idle(SILENCE / 2);
        config.keepalives_interval(SILENCE / 6);
        if let Some(password) = password::find(address, &user)? {
            config.password(password);
        }
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let connected = runtime.block_on(async { timeout(CONNECT_TIMEOUT, config.connect(tls)).await });
        let connected = connected.map_err(|_| Outage("the server does not answer".to_owned()))?;
        let (client, socket) = connected.map_err(classified)?;
        Ok(Self { client, socket: SocketTask { task: runtime.spawn(socket), runtime } })
    }

    /// An attempt to connect for the start of a run, whose outage ends as an error.
    pub(super) fn first(address: &TableAddress) -> impl FnMut() -> Result<Self, BoxError> {
        let mut deadline = Some(Instant::now() + FIRST_CONTACT);
        move || match Self::open(address) {
            Err(error) if deadline.is_some_and(|it| Instant::now() > it) => Err(error.to_string().into()),
            outcome => outcome.inspect(|_| deadline = None),
        }
    }

    pub(super) fn wait<T>(
        &self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, BoxError> {
        self.socket.runtime.block_on(request).map_err(classified)
    }

    pub(super) fn execute(&self, statements: &str) -> Result<(), BoxError> {
        self.wait(self.client.batch_execute(statements))
    }

    /// The statement's first row. Its parameters are text.
    pub(super) fn query(&self, statement: &str, parameters: &[&str]) -> Result<Option<Row>, BoxError> {
        let typed: Vec<_> = parameters.iter().map(|it| (it as &(dyn ToSql + Sync), Type::TEXT)).collect();
        Ok(self.wait(self.client.query_typed(statement, &typed))?.into_iter().next())
    }

    pub(super) fn begin(&self) -> Result<(), BoxError> {
        self.execute(BEGIN)
    }

    /// Waits until no other transaction holds a lock of this name, and holds it until this one ends.
    pub(super) fn lock(&self, name: &str) -> Result<(), BoxError> {
        let (ours, key) = (i32::from_be_bytes(*b"flow"), crc32fast::hash(name.as_bytes()) >> 1);
        self.execute(&format!("SELECT pg_advisory_xact_lock({ours}, {key})"))
    }
}

impl Drop for SocketTask {
    fn drop(&mut self) {
        drop(self.runtime.block_on(async { timeout(GOODBYE, &mut self.task).await }));
    }
}

fn classified(error: tokio_postgres::Error) -> BoxError {
    if let Some(answer) = error.as_db_error() {
        let parts = [Some(answer.message()), answer.detail(), answer.hint()].into_iter().flatten();
        let text = parts.map(|part| part.trim_end_matches('.')).collect::<Vec<_>>().join(". ");
        let (code, context) = (answer.code().clone(), answer.where_().unwrap_or_default().to_owned());
        return match code {
            SqlState::LOCK_NOT_AVAILABLE => {
                Outage("another transaction holds a lock on the table or on one of its keys".to_owned())
                    .into()
            }
            _ if PASSING.contains(&code) => Outage(text).into(),
            _ => Refusal { code, text, context }.into(),
        };
    }
    // The client's errors have no public kind, so some can be told apart only by their text.
    let text = error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    let is_of_the_network = causes.any(|cause| {
        let lasting = [ErrorKind::InvalidInput, ErrorKind::InvalidData, ErrorKind::PermissionDenied];
        cause.downcast_ref::<io::Error>().is_some_and(|cause| !lasting.contains(&cause.kind()))
    });
    let is_cut_off = error.is_closed() || text.to_lowercase().contains("unexpected eof");
    if text.ends_with("password missing") {
        "the server asks for a password; set PGPASSWORD, or put it in ~/.pgpass or the file that PGPASSFILE names".into()
    } else if is_cut_off || (is_of_the_network && !text.starts_with("authentication")) {
        Outage(text).into()
    } else {
        text.into()
    }
}
