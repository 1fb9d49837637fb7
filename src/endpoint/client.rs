//! Sends a request to its server, with a timeout and retries. It follows no redirect, so only the configured address is
//! ever contacted.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use reqwest::Url;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::instrument::WithSubscriber;

use super::failure::{Failure, ServerError, model_failure};
use super::key::ApiKey;
use super::reply::{self, Completion, NoReply};
use crate::error::{Error, Kind, Result};
use crate::models::EndpointSettings;

/// The wait between attempts starts at this and doubles up to `MAX_BACKOFF`.
const MIN_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A server that asks for a longer pause stops the command, which can be resumed.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
/// After this many calls in a row have used up their retries, the server is taken to be down.
const MAX_CONSECUTIVE_FAILURES: usize = 8;
const MAX_REPLY_BYTES: usize = 64 << 20;
/// An error quotes at most this many characters of a server's message.
const MAX_QUOTED_CHARS: usize = 300;

/// Why an attempt gave no reply.
enum AttemptError {
    Retryable(RetryableError),
    Permanent(Failure),
}

/// A failure after which another attempt may succeed. Its text has no key and no query, and so can be logged.
#[derive(Debug, thiserror::Error)]
enum RetryableError {
    /// No connection could be made.
    #[error("{0}")]
    Unreachable(String),
    /// The request timed out, the connection broke, or the status says to try again.
    #[error("{0}")]
    Transient(String),
    #[error("{0}")]
    NoReply(NoReply),
}

impl From<RetryableError> for AttemptError {
    fn from(error: RetryableError) -> Self {
        Self::Retryable(error)
    }
}

pub struct Client {
    /// Requests run on this runtime, so that they do not depend on the caller having an I/O reactor.
    runtime: Runtime,
    transport: Arc<Transport>,
}

/// The state that all requests in flight share.
struct Transport {
    label: String,
    address: Url,
    key: ApiKey,
    http: reqwest::Client,
    retries: u8,
    /// A `Retry-After` holds back every request, and not only the one that it answered.
    not_before: Mutex<Instant>,
    /// The number of calls that have used up their retries since one last succeeded.
    consecutive_failures: AtomicUsize,
}

impl Client {
    pub fn new(name: &str, settings: &EndpointSettings) -> Result<Self> {
        let address = settings.address().ok_or_else(|| Error::input(format!("`{name}` has no valid `url`")))?;
        let key = ApiKey::of(name, settings)?;
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("hearsay/", env!("CARGO_PKG_VERSION")))
            .default_headers(key.header.clone())
            .redirect(reqwest::redirect::Policy::none())
            .timeout(Duration::from_secs_f64(settings.timeout));
        if address.host_str().is_some_and(crate::net::is_loopback) {
            http = http.no_proxy();
        }
        if address.scheme() == "http" {
            // Otherwise a machine with no certificates could not even reach a plain server.
            http = http.tls_certs_only([]);
        }
        let transport = Transport {
            label: format!("`{name}` at {}", settings.origin()),
            http: http.build().map_err(|error| Error::failure(root_cause(error)))?,
            retries: settings.retries,
            not_before: Mutex::new(Instant::now()),
            consecutive_failures: AtomicUsize::new(0),
            address,
            key,
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self { runtime: runtime.map_err(Error::failure)?, transport: Arc::new(transport) })
    }

    /// The model and its server, as errors name them.
    pub fn label(&self) -> &str {
        &self.transport.label
    }

    pub async fn complete(&self, body: Value) -> Result<Completion, Failure> {
        let transport = Arc::clone(&self.transport);
        let task =
            self.runtime.spawn(async move { transport.send_with_retries(&body).await }.with_current_subscriber());
        task.await.unwrap_or_else(|error| Err(Error::failure(error).into()))
    }
}

impl Transport {
    async fn send_with_retries(&self, body: &Value) -> Result<Completion, Failure> {
        let mut backoff = MIN_BACKOFF;
        let mut attempts = 0_u16;
        loop {
            while let Some(end) = self.paused_until() {
                sleep_until(end).await;
            }
            attempts += 1;
            let error = match self.attempt(body).await {
                Ok(completion) => {
                    self.consecutive_failures.store(0, Ordering::Relaxed);
                    return Ok(completion);
                }
                Err(AttemptError::Permanent(failure)) => return Err(failure),
                Err(AttemptError::Retryable(error)) => error,
            };
            if attempts > self.retries.into() {
                return Err(self.give_up(&error, attempts).into());
            }
            tracing::warn!(endpoint = self.label, attempt = attempts, cause = error.to_string(), "retrying a request");
            // Jitter keeps calls that failed together from retrying together.
            sleep(backoff.mul_f64(rand::random_range(0.5..1.0))).await;
            backoff = (2 * backoff).min(MAX_BACKOFF);
        }
    }

    /// Counts a call that has used up its retries, and returns its error. That error stops the model if the server
    /// seems to be down, and otherwise fails only this call.
    fn give_up(&self, last_error: &RetryableError, attempts: u16) -> Error {
        let message = format!("{} failed at attempt {attempts}: {last_error}", self.label);
        let is_down = matches!(last_error, RetryableError::Unreachable(_))
            || self.consecutive_failures.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_CONSECUTIVE_FAILURES;
        if is_down {
            model_failure(message, "check the server")
        } else if matches!(last_error, RetryableError::NoReply(NoReply::Empty)) {
            Error::new(Kind::MalformedReply, message)
        } else {
            Error::call(message)
        }
    }

    fn paused_until(&self) -> Option<Instant> {
        Some(*self.not_before.lock().unwrap_or_else(PoisonError::into_inner)).filter(|end| *end > Instant::now())
    }

    async fn attempt(&self, body: &Value) -> Result<Completion, AttemptError> {
        let transport_error = |error: reqwest::Error| {
            if error.is_connect() {
                RetryableError::Unreachable(root_cause(error))
            } else {
                RetryableError::Transient(root_cause(error))
            }
        };
        let mut response = self.http.post(self.address.clone()).json(body).send().await.map_err(transport_error)?;
        let status = response.status();
        let pause = retry_after(response.headers());
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(transport_error)? {
            bytes.extend(chunk);
            if bytes.len() > MAX_REPLY_BYTES {
                return Err(RetryableError::Transient(format!("the reply exceeds {MAX_REPLY_BYTES} bytes")).into());
            }
        }
        let json = reply::parse(&bytes);
        match ServerError::of(status, json.as_ref(), &bytes) {
            Some(error) if error.is_token_limit() => Ok(Completion::empty_at_limit()),
            Some(error) => Err(self.classify(error, pause)),
            None => {
                let json = json.ok_or(RetryableError::NoReply(NoReply::NotJson))?;
                Ok(Completion::read(&json).map_err(RetryableError::NoReply)?)
            }
        }
    }

    /// Removes the key and the URL's query, which may hold a secret, from a server's text.
    fn redact(&self, text: &str) -> String {
        let text = self.key.redact(text);
        match self.address.query() {
            Some(query) if !query.is_empty() => text.replace(query, "[query]"),
            _ => text,
        }
    }

    /// Decides whether to retry after a server's error. `pause` is its `Retry-After`.
    fn classify(&self, error: ServerError, pause: Option<Duration>) -> AttemptError {
        let status = error.status;
        let server_message = self.redact(&error.message);
        let reason = format!("{status}: {}", server_message.chars().take(MAX_QUOTED_CHARS).collect::<String>());
        let message = if error.may_quote_key() {
            format!("{} answered {status}", self.label)
        } else {
            format!("{} answered {reason}", self.label)
        };
        let stop_with = |help: &str| AttemptError::Permanent(model_failure(message.clone(), help).into());
        match (status.as_u16(), pause) {
            _ if error.is_refusal() => {
                AttemptError::Permanent(Failure::Refused { error: Error::call(&message), server_message })
            }
            (408 | 409 | 425 | 429 | 500.., Some(pause)) if pause > MAX_RETRY_AFTER => {
                stop_with(&format!("the server asks for a pause of {} seconds", pause.as_secs()))
            }
            (408 | 409 | 425 | 429 | 500.., _) => {
                if let Some(pause) = pause {
                    tracing::info!(endpoint = self.label, seconds = pause.as_secs_f64(), "the server asks for a pause");
                }
                let mut end = self.not_before.lock().unwrap_or_else(PoisonError::into_inner);
                *end = (*end).max(Instant::now() + pause.unwrap_or_default());
                RetryableError::Transient(reason).into()
            }
            (401, _) => stop_with("check `key_env`, and the key in it"),
            _ => stop_with("check `url` and `model` in models.toml"),
        }
    }
}

/// Reads the `Retry-After` header, which is a number of seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until)
}

/// The innermost cause of an error. It never includes the URL, whose query may hold a secret.
fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_read_in_seconds_or_as_a_date() {
        let pause = |value: &str| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]));
        let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
        assert!((3000..=3600).contains(&pause(&in_an_hour).unwrap().as_secs()));
        assert_eq!(["7", "-1", "soon", "1e400"].map(pause), [Some(Duration::from_secs(7)), None, None, None]);
    }
}
