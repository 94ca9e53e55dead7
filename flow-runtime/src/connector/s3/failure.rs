//! Why a request failed, in words that hold no secret.

use std::error::Error as _;

use object_store::client::{HttpError, HttpErrorKind};

/// The codes of errors that may come with a status under 500, and that another attempt can mend. An upload that is gone
/// is begun again.
const PASSING_CODES: [&str; 6] = [
    "RequestTimeout",
    "ConditionalRequestConflict",
    "OperationAborted",
    "InternalError",
    "SlowDown",
    "NoSuchUpload",
];
const LOGIN_CODES: [&str; 5] =
    ["InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "AccessDenied"];
const REGION_ADVICE: &str = "the bucket is in another region; set AWS_REGION to it";

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(super) struct RequestFailure {
    pub kind: FailureKind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FailureKind {
    /// The same request may succeed later.
    Outage,
    NoObject,
    /// The object is not the one that was expected, or exists although none was.
    OtherObject,
    Refused,
}

impl RequestFailure {
    pub(super) fn new(kind: FailureKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into() }
    }
}

impl From<std::io::Error> for RequestFailure {
    fn from(error: std::io::Error) -> Self {
        Self::new(FailureKind::Refused, error.to_string())
    }
}

impl From<object_store::Error> for RequestFailure {
    fn from(error: object_store::Error) -> Self {
        let causes = || std::iter::successors(error.source(), |cause| (*cause).source());
        let first_cause = causes().last().map_or_else(|| error.to_string(), ToString::to_string);
        match causes().find_map(|cause| cause.downcast_ref::<HttpError>()).map(HttpError::kind) {
            Some(HttpErrorKind::InvalidRequest) => Self::new(FailureKind::Refused, first_cause),
            // The TLS library's error is hidden in an I/O error's text.
            Some(_) if first_cause.contains("UnknownIssuer") => Self::new(
                FailureKind::Outage,
                format!(
                    "{first_cause}; to trust an authority of your own, set SSL_CERT_FILE to its certificate"
                ),
            ),
            Some(_) if first_cause.contains("invalid peer certificate") => {
                Self::new(FailureKind::Outage, first_cause)
            }
            Some(_) => Self::new(FailureKind::Outage, format!("the server does not answer ({first_cause})")),
            None => of_answer(&first_cause),
        }
    }
}

/// The library gives a status and a body only as text. Only two parts of the body are shown, since the rest may
/// repeat the request with its token.
fn of_answer(text: &str) -> RequestFailure {
    let element = |name| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let status = text.split_once("status code: ").and_then(|(_, rest)| rest.split(':').next());
    let (code, number) = (element("Code"), status.and_then(|status| status.get(..3)?.parse().ok()));
    let kind = match (number, code) {
        (_, Some(code)) if PASSING_CODES.contains(&code) => FailureKind::Outage,
        (Some(408 | 429 | 500 | 502..), _) => FailureKind::Outage,
        (Some(404), None | Some("NoSuchKey")) => FailureKind::NoObject,
        (Some(412 | 416), _) => FailureKind::OtherObject,
        _ => FailureKind::Refused,
    };
    let answer = match (code, element("Message"), status) {
        (Some(code), Some(message), _) => format!("{code}: {}", message.trim_end_matches('.')),
        (Some(short), ..) | (_, _, Some(short)) => short.to_owned(),
        _ if text.contains("redirect without LOCATION") => return RequestFailure::new(kind, REGION_ADVICE),
        _ => return RequestFailure::new(kind, text.split('<').next().unwrap_or_default()),
    };
    let advice = match code {
        Some("NoSuchBucket") => "; create the bucket, or check its name",
        _ if matches!(number, Some(401 | 403)) || code.is_some_and(|code| LOGIN_CODES.contains(&code)) => {
            "; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and what they may do"
        }
        _ => "",
    };
    RequestFailure::new(kind, format!("the server answers {answer}{advice}"))
}

#[test]
fn an_answer_is_classified_and_shows_no_token() {
    let answer = |status: &str, code: &str| {
        let body =
            format!("<Error><Code>{code}</Code><Message>No.</Message><Token-0>hunter2</Token-0></Error>");
        of_answer(&format!("Server returned non-2xx status code: {status}: {body}"))
    };
    for (status, code, kind) in [
        ("503 Service Unavailable", "SlowDown", FailureKind::Outage),
        ("400 Bad Request", "RequestTimeout", FailureKind::Outage),
        ("409 Conflict", "OperationAborted", FailureKind::Outage),
        ("400 Bad Request", "ExpiredToken", FailureKind::Refused),
        ("501 Not Implemented", "NotImplemented", FailureKind::Refused),
        ("404 Not Found", "NoSuchBucket", FailureKind::Refused),
        ("404 Not Found", "NoSuchKey", FailureKind::NoObject),
        ("412 Precondition Failed", "PreconditionFailed", FailureKind::OtherObject),
    ] {
        let RequestFailure { kind: found, reason } = answer(status, code);
        assert!(found == kind && reason.contains(code) && !reason.contains("hunter2"), "{reason}");
    }
}
