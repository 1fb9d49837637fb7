//! Gets a request to its server and back, with a time-out and retries.
//! It follows no redirect, so only the configured address is ever contacted.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use reqwest::Url;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::instrument::WithSubscriber;

use super::failure::{Failure, ServerError, stop};
use super::key::Key;
use super::reply::{self, Completion, NoReply};
use crate::error::{Error, Kind, Result};
use crate::models::EndpointSettings;

/// The wait doubles from the first to the longest.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A server that asks for a longer pause stops the command, which can be resumed.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// Calls in a row that use up their retries before the server is taken to be down.
const MAX_LOSSES: usize = 8;
const MAX_REPLY_BYTES: usize = 64 << 20;
/// Characters of a server's message that an error quotes.
const QUOTED: usize = 300;

/// Why an attempt gave no reply.
enum AttemptError {
    Unreachable(String),
    Transient(String),
    NoReply(NoReply),
    Permanent(Failure),
}

pub struct Client {
    /// Studies run on one thread with no reactor, so requests run here.
    runtime: Runtime,
    line: Arc<Line>,
}

struct Line {
    label: String,
    address: Url,
    key: Key,
    http: reqwest::Client,
    retries: u8,
    /// A `Retry-After` holds back every request, and not only the one that it answered.
    not_before: Mutex<Instant>,
    losses: AtomicUsize,
}

impl Client {
    pub fn new(name: &str, settings: &EndpointSettings) -> Result<Self> {
        let address = settings.address().ok_or_else(|| Error::input(format!("`{name}` has no valid `url`")))?;
        let key = Key::of(name, settings)?;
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
        let line = Line {
            label: format!("`{name}` at {}", settings.origin()),
            http: http.build().map_err(|error| Error::failure(cause(error)))?,
            retries: settings.retries,
            not_before: Mutex::new(Instant::now()),
            losses: AtomicUsize::new(0),
            address,
            key,
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self { runtime: runtime.map_err(Error::failure)?, line: Arc::new(line) })
    }

    /// The model and its server, as errors name them.
    pub fn label(&self) -> &str {
        &self.line.label
    }

    pub async fn complete(&self, body: Value) -> Result<Completion, Failure> {
        let line = Arc::clone(&self.line);
        let task = self.runtime.spawn(async move { line.send_with_retries(&body).await }.with_current_subscriber());
        task.await.unwrap_or_else(|error| Err(Error::failure(error).into()))
    }
}

impl Line {
    async fn send_with_retries(&self, body: &Value) -> Result<Completion, Failure> {
        let mut wait = FIRST_WAIT;
        let mut attempts = 0_u16;
        loop {
            while let Some(end) = self.paused_until() {
                sleep_until(end).await;
            }
            attempts += 1;
            let (why, kind) = match self.attempt(body).await {
                Ok(completion) => {
                    self.losses.store(0, Ordering::Relaxed);
                    return Ok(completion);
                }
                Err(AttemptError::Permanent(error)) => return Err(error),
                Err(AttemptError::Unreachable(why)) => (why, Kind::Failure),
                Err(AttemptError::Transient(why)) => (why, Kind::Call),
                Err(AttemptError::NoReply(why @ NoReply::Empty)) => (why.to_string(), Kind::MalformedReply),
                Err(AttemptError::NoReply(why)) => (why.to_string(), Kind::Call),
            };
            if attempts > self.retries.into() {
                let message = format!("{} failed at attempt {attempts}: {why}", self.label);
                let is_down = kind == Kind::Failure || self.losses.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_LOSSES;
                return Err(if is_down { stop(message, "check the server") } else { Error::new(kind, message) }.into());
            }
            tracing::warn!(endpoint = self.label, attempt = attempts, cause = why, "retrying a request");
            // Calls that failed together must not come back together.
            sleep(wait.mul_f64(rand::random_range(0.5..1.0))).await;
            wait = (2 * wait).min(LONGEST_WAIT);
        }
    }

    fn paused_until(&self) -> Option<Instant> {
        Some(*self.not_before.lock().unwrap_or_else(PoisonError::into_inner)).filter(|end| *end > Instant::now())
    }

    async fn attempt(&self, body: &Value) -> Result<Completion, AttemptError> {
        let broken = |error: reqwest::Error| match error.is_connect() {
            true => AttemptError::Unreachable(cause(error)),
            false => AttemptError::Transient(cause(error)),
        };
        let mut response = self.http.post(self.address.clone()).json(body).send().await.map_err(broken)?;
        let (status, pause, mut bytes) = (response.status(), retry_after(response.headers()), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            bytes.extend(chunk);
            if bytes.len() > MAX_REPLY_BYTES {
                return Err(AttemptError::Transient("the reply does not end".into()));
            }
        }
        let json = reply::parse(&bytes);
        match ServerError::of(status, json.as_ref(), &bytes) {
            Some(error) if error.is_token_limit() => Ok(Completion::empty_at_limit()),
            Some(error) => Err(self.classify(error, pause)),
            None => {
                json.ok_or(NoReply::NotJson).and_then(|json| Completion::read(&json)).map_err(AttemptError::NoReply)
            }
        }
    }

    fn classify(&self, error: ServerError, pause: Option<Duration>) -> AttemptError {
        let status = error.status;
        let said = self.key.redact(&error.message);
        let query = self.address.query().filter(|query| !query.is_empty());
        let said = query.map_or(said.clone(), |query| said.replace(query, "[query]"));
        let why = format!("{status}: {}", said.chars().take(QUOTED).collect::<String>());
        let message = match error.may_quote_key() {
            true => format!("{} answered {status}", self.label),
            false => format!("{} answered {why}", self.label),
        };
        let stopped = |help: &str| AttemptError::Permanent(stop(message.clone(), help).into());
        match (status.as_u16(), pause) {
            _ if error.is_refusal() => AttemptError::Permanent(Failure::Refused { error: Error::call(&message), said }),
            (408 | 409 | 425 | 429 | 500.., Some(pause)) if pause > LONGEST_PAUSE => {
                stopped(&format!("it asks for a pause of {} seconds", pause.as_secs()))
            }
            (408 | 409 | 425 | 429 | 500.., _) => {
                let mut end = self.not_before.lock().unwrap_or_else(PoisonError::into_inner);
                *end = (*end).max(Instant::now() + pause.unwrap_or_default());
                AttemptError::Transient(why)
            }
            (401, _) => stopped("check `key_env`, and the key in it"),
            _ => stopped("check `url` and `model` in models.toml"),
        }
    }
}

/// In seconds, or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until)
}

/// The innermost cause, and never the address, whose query may hold a secret.
fn cause(error: reqwest::Error) -> String {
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
