//! The `endpoint` table of models.toml, which describes a model that is served through OpenAI's chat completions API.
//! The client for such a model is in `crate::endpoint`.

use std::num::NonZeroU16;
use std::path::PathBuf;

use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The kind of server, which decides the fields that a request may have.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    /// A server that has only the fields of OpenAI's API, and so cannot continue a started reply.
    #[default]
    Openai,
    Vllm,
    Sglang,
    LlamaServer,
    Ollama,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EndpointSettings {
    pub url: String,
    /// A folder of batch files, which takes the place of `url`.
    pub batch: Option<PathBuf>,
    /// The model's name as the server knows it.
    pub model: String,
    pub server: Dialect,
    /// The name of the environment variable that holds the key.
    pub key_env: Option<String>,
    /// A header that takes the bare key, instead of `Authorization: Bearer`.
    pub key_header: Option<String>,
    /// A name for what is being served. It replaces the address in cache keys.
    pub revision: Option<String>,
    pub concurrency: NonZeroU16,
    /// The time limit of one attempt, in seconds.
    pub timeout: f64,
    pub retries: u8,
    /// How many log-probabilities to ask for per token. With 0, none are asked for.
    pub top_logprobs: u16,
    /// Fields to add to every request.
    pub extra: Map<String, Value>,
    /// Fields to leave out of every request.
    pub omit: Vec<String>,
    /// The context length in tokens, copied from the model's table.
    #[serde(skip)]
    pub context: Option<usize>,
}

impl Default for EndpointSettings {
    fn default() -> Self {
        Self {
            url: String::new(),
            batch: None,
            model: String::new(),
            server: Dialect::default(),
            key_env: None,
            key_header: None,
            revision: None,
            concurrency: NonZeroU16::new(8).unwrap(),
            timeout: 120.0,
            retries: 6,
            // No server gives more than 20 unless it is configured to.
            top_logprobs: 20,
            extra: Map::new(),
            omit: Vec::new(),
            context: None,
        }
    }
}

/// Why a model's table is invalid. Neither text quotes a value, in case that value is a key.
pub(super) struct InvalidSetting {
    /// The rest of a sentence that begins with the model's name.
    pub cause: &'static str,
    pub help: &'static str,
}

impl EndpointSettings {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        let invalid = |cause, help| Err(InvalidSetting { cause, help });
        let is_variable =
            |name: &str| !name.is_empty() && name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'));
        if self.batch.is_some() {
            let has_server = !self.url.is_empty() || self.key_env.is_some();
            return if has_server {
                invalid("has a `url` or a `key_env` beside `batch`", "hearsay sends no batch itself: remove them")
            } else {
                Ok(())
            };
        }
        let Some(url) = self.address() else {
            return invalid(
                "needs an http or https `url`",
                "give the address of the API, such as http://127.0.0.1:8000/v1",
            );
        };
        if !url.username().is_empty() || url.password().is_some() {
            invalid(
                "has a name or password in its `url`",
                "put the key in an environment variable, and name that in `key_env`",
            )
        } else if !self.key_env.as_deref().is_none_or(is_variable) {
            invalid(
                "has a `key_env` that is not a variable's name",
                "give the name in capitals, such as MY_KEY, and never the key",
            )
        } else if self.key_header.as_ref().is_some_and(|name| reqwest::header::HeaderName::try_from(name).is_err()) {
            invalid("has a `key_header` that is not a header's name", "give a name such as api-key")
        } else if !(self.timeout > 0.0 && self.timeout <= 86_400.0) {
            invalid("has a `timeout` outside 0 to 86400", "give it in seconds")
        } else {
            Ok(())
        }
    }

    /// The URL of the server's chat completions. Returns `None` if `url` is not an http or https URL.
    pub fn address(&self) -> Option<Url> {
        let mut url = Url::parse(&self.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
        let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
        url.set_path(&format!(
            "{}/chat/completions",
            if base.is_empty() && !self.url.contains("/chat/") { "/v1" } else { &base }
        ));
        Some(url)
    }

    /// The scheme, host and port. Only these are safe to show, because a path or a query may hold a secret.
    pub fn origin(&self) -> String {
        self.address().map(|url| url.origin().ascii_serialization()).unwrap_or_else(|| "batch files".into())
    }
}
