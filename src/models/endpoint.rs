//! The `endpoint` table of models.toml: a server with OpenAI's chat completions, in the place of weights.

use std::num::NonZeroU16;

use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    /// Knows only what OpenAI's API has, which cannot continue a reply.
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
    /// As the server knows it.
    pub model: String,
    pub server: Dialect,
    /// The name of the environment variable that holds the key.
    pub key_env: Option<String>,
    /// A header that takes the bare key, instead of `Authorization: Bearer`.
    pub key_header: Option<String>,
    /// Names what is being served, in the place of the address.
    pub revision: Option<String>,
    pub concurrency: NonZeroU16,
    /// Seconds for one attempt.
    pub timeout: f64,
    pub retries: u8,
    /// 0 asks for none.
    pub top_logprobs: u16,
    /// Fields to add to every request, and to leave out of it.
    pub extra: Map<String, Value>,
    pub omit: Vec<String>,
    /// The model's, from the table above this one.
    #[serde(skip)]
    pub context: Option<usize>,
}

impl Default for EndpointSettings {
    fn default() -> Self {
        let (url, model, server, key_env, key_header, revision, extra, omit, context) = Default::default();
        // No server gives more log-probabilities than 20 without being told to.
        let (concurrency, timeout, retries, top_logprobs) = (NonZeroU16::new(8).unwrap(), 120.0, 6, 20);
        Self {
            url,
            model,
            server,
            key_env,
            key_header,
            revision,
            concurrency,
            timeout,
            retries,
            top_logprobs,
            extra,
            omit,
            context,
        }
    }
}

impl EndpointSettings {
    /// What is wrong, and what to do. Neither quotes a value, in case that is a key.
    pub(super) fn problem(&self) -> Option<(&'static str, &'static str)> {
        let is_variable =
            |name: &str| !name.is_empty() && name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'));
        let Some(url) = self.address() else {
            return Some((
                "needs an http or https `url`",
                "give the address of the API, such as http://127.0.0.1:8000/v1",
            ));
        };
        if !url.username().is_empty() || url.password().is_some() {
            Some((
                "has a name or password in its `url`",
                "put the key in an environment variable, and name that in `key_env`",
            ))
        } else if !self.key_env.as_deref().is_none_or(is_variable) {
            Some((
                "has a `key_env` that is not a variable's name",
                "give the name in capitals, such as MY_KEY, and never the key",
            ))
        } else if self.key_header.as_ref().is_some_and(|name| reqwest::header::HeaderName::try_from(name).is_err()) {
            Some(("has a `key_header` that is not a header's name", "give a name such as api-key"))
        } else if !(self.timeout > 0.0 && self.timeout <= 86_400.0) {
            Some(("has a `timeout` outside 0 to 86400", "give it in seconds"))
        } else {
            None
        }
    }

    /// Of chat completions.
    pub fn address(&self) -> Option<Url> {
        let mut url = Url::parse(&self.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
        let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
        url.set_path(&format!(
            "{}/chat/completions",
            if base.is_empty() && !self.url.contains("/chat/") { "/v1" } else { &base }
        ));
        Some(url)
    }

    /// The scheme, host and port, which are safe to show: a path or a query may hold a secret.
    pub fn origin(&self) -> String {
        self.address().map(|url| url.origin().ascii_serialization()).unwrap_or_default()
    }
}
