//! Gets a request to its server and back: a bounded number at once, each with a time-out and retries.
//! It follows no redirect, so only the configured address is ever contacted.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{StatusCode, Url};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

use super::key::Key;
use super::reply::{Completion, EMPTY};
use crate::error::{Error, Result};
use crate::models::EndpointSettings;

/// The wait doubles from the first to the longest.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A server that asks for a longer pause stops the command, which can be resumed.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// Calls in a row that use up their retries before the server is taken to be down.
const MOST_LOSSES: usize = 8;
const MOST_REPLY_BYTES: usize = 64 << 20;
/// Characters of a server's message that an error quotes.
const QUOTED: usize = 300;

/// Why an attempt gave no reply.
enum Setback {
    Unreachable(String),
    Passing(String),
    Lasting(Error),
}

pub struct Client {
    /// Studies run on one thread with no reactor, so requests run here.
    runtime: Runtime,
    line: Arc<Line>,
}

struct Line {
    /// The model and its server, as errors name them.
    label: String,
    address: Url,
    key: Key,
    http: reqwest::Client,
    retries: u8,
    slots: Semaphore,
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
            slots: Semaphore::new(settings.concurrency.get().into()),
            not_before: Mutex::new(Instant::now()),
            losses: AtomicUsize::new(0),
            address,
            key,
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self { runtime: runtime.map_err(Error::failure)?, line: Arc::new(line) })
    }

    pub async fn complete(&self, body: Value) -> Result<Completion> {
        let line = Arc::clone(&self.line);
        let task = self.runtime.spawn(async move { line.persist(&body).await });
        task.await.unwrap_or_else(|error| Err(Error::failure(error)))
    }
}

impl Line {
    /// A call keeps its slot while it waits, so a struggling server gets fewer requests.
    async fn persist(&self, body: &Value) -> Result<Completion> {
        let _slot = self.slots.acquire().await;
        let (mut wait, mut attempts) = (FIRST_WAIT, 0_u16);
        loop {
            while let Some(end) = self.paused_until() {
                sleep_until(end).await;
            }
            attempts += 1;
            let (why, is_unreachable) = match self.attempt(body).await {
                Ok(completion) => {
                    self.losses.store(0, Ordering::Relaxed);
                    return Ok(completion);
                }
                Err(Setback::Lasting(error)) => return Err(error),
                Err(Setback::Unreachable(why)) => (why, true),
                Err(Setback::Passing(why)) => (why, false),
            };
            if attempts > self.retries.into() {
                let message = format!("{} failed at attempt {attempts}: {why}", self.label);
                let is_down = is_unreachable || self.losses.fetch_add(1, Ordering::Relaxed) + 1 >= MOST_LOSSES;
                let lost = Error { is_garbled: why == EMPTY, ..Error::call(&message) };
                return Err(if is_down { stop(message, "check the server") } else { lost });
            }
            // Calls that failed together must not come back together.
            sleep(wait.mul_f64(rand::random_range(0.5..1.0))).await;
            wait = (2 * wait).min(LONGEST_WAIT);
        }
    }

    fn paused_until(&self) -> Option<Instant> {
        Some(*self.not_before.lock().unwrap_or_else(PoisonError::into_inner)).filter(|end| *end > Instant::now())
    }

    async fn attempt(&self, body: &Value) -> Result<Completion, Setback> {
        let broken = |error: reqwest::Error| match error.is_connect() {
            true => Setback::Unreachable(cause(error)),
            false => Setback::Passing(cause(error)),
        };
        let mut response = self.http.post(self.address.clone()).json(body).send().await.map_err(broken)?;
        let (status, pause, mut bytes) = (response.status(), retry_after(response.headers()), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            bytes.extend(chunk);
            if bytes.len() > MOST_REPLY_BYTES {
                return Err(Setback::Passing("the reply does not end".into()));
            }
        }
        if status.is_success() {
            return Completion::parse(&bytes).map_err(|why| Setback::Passing(why.into()));
        }
        Err(self.setback(status, pause, &bytes, body["logprobs"] == true))
    }

    fn setback(&self, status: StatusCode, pause: Option<Duration>, body: &[u8], wants_logprobs: bool) -> Setback {
        let said = self.key.redact(&message(body));
        let said = self
            .address
            .query()
            .filter(|query| !query.is_empty())
            .map_or(said.clone(), |query| said.replace(query, "[query]"));
        let why = format!("{status}: {}", said.chars().take(QUOTED).collect::<String>());
        let message = format!("{} answered {why}", self.label);
        let lasting = Setback::Lasting;
        match (status.as_u16(), pause) {
            (400 | 403 | 422 | 501, _) if wants_logprobs && said.to_lowercase().contains("logprob") => lasting(
                Error::failure(message)
                    .help("in models.toml, lower `top_logprobs`, or set it to 0 to go without; then use a new --out"),
            ),
            (408 | 409 | 425 | 429 | 500.., Some(pause)) if pause > LONGEST_PAUSE => {
                lasting(stop(message, &format!("it asks for a pause of {} seconds", pause.as_secs())))
            }
            (408 | 409 | 425 | 429 | 500.., _) => {
                let mut end = self.not_before.lock().unwrap_or_else(PoisonError::into_inner);
                *end = (*end).max(Instant::now() + pause.unwrap_or_default());
                Setback::Passing(why)
            }
            // What the server says of a refused key may quote part of it.
            (401 | 403, _) => {
                lasting(stop(format!("{} answered {status}", self.label), "check `key_env`, and the key in it"))
            }
            (400 | 413 | 422, _) => lasting(Error::call(message)),
            _ => lasting(stop(message, "check `url` and `model` in models.toml")),
        }
    }
}

/// An error that would befall every other call too.
fn stop(message: String, help: &str) -> Error {
    Error::failure(message).help(format!("{help}; the same command then goes on where it stopped"))
}

/// In seconds, or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until)
}

fn message(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let said = [&json["error"]["message"], &json["error"], &json["message"]].into_iter().find_map(Value::as_str);
    // JSON is written anew, so that no escape can hide a key from redaction.
    let whole = || if json.is_null() { String::from_utf8_lossy(body).into() } else { json.to_string() };
    said.map_or_else(whole, String::from).split_whitespace().collect::<Vec<_>>().join(" ")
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
