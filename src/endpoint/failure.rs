//! Reads and classifies the errors of a server, whether they come with an error status or inside a 200 response.

use reqwest::StatusCode;
use serde_json::Value;

use crate::error::Error;

/// Why a call gave no reply.
pub enum Failure {
    /// Sending this request again would not help, but another request may be served.
    Refused {
        error: Error,
        /// The server's whole message, with the key and the URL's query redacted.
        server_message: String,
    },
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// An error that every other call to this model would get too, and which therefore stops its work.
pub fn model_failure(message: String, help: &str) -> Error {
    Error::failure(message).help(format!("{help}; the same command then goes on where it stopped"))
}

pub struct ServerError {
    pub status: StatusCode,
    pub message: String,
}

impl ServerError {
    /// Reads the error in a response. Returns `None` for a success that holds no error.
    pub fn of(status: StatusCode, json: Option<&Value>, bytes: &[u8]) -> Option<Self> {
        // Gemini wraps its errors in a list.
        let body = json.map_or(&Value::Null, |json| json.get(0).unwrap_or(json));
        let is_present = |error: &&Value| {
            error.as_str().is_some_and(|text| !text.is_empty()) || error.as_object().is_some_and(|map| !map.is_empty())
        };
        let nested = [&body["error"], &body["choices"][0]["error"]].into_iter().find(is_present);
        let error = nested.or((body["object"] == "error" || !status.is_success()).then_some(body))?;
        let mut message = match error["message"].as_str().or(error.as_str()) {
            Some(message) => message.to_owned(),
            None if json.is_none() => String::from_utf8_lossy(bytes).into(),
            // The JSON is serialised again, so that no escape sequence can hide a key from redaction.
            None => error.to_string(),
        };
        // OpenRouter passes on what its provider said.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            let raw = serde_json::from_str::<Value>(raw).map_or(raw.into(), |json| json.to_string());
            message = format!("{message}: {raw}");
        }
        let status = if status.is_success() { implied_status(error) } else { status };
        Some(Self { status, message: message.split_whitespace().collect::<Vec<_>>().join(" ") })
    }

    /// Whether this is the 400 that OpenAI sends when a model reaches its token limit while it is still reasoning.
    pub fn is_token_limit(&self) -> bool {
        self.status == StatusCode::BAD_REQUEST && self.mentions(&["model output limit was reached"])
    }

    /// Whether the server rejects this particular request. Some builds of llama-server use a 500 to refuse to continue
    /// a reply.
    pub fn is_refusal(&self) -> bool {
        [400, 402, 403, 413, 422, 451, 501].contains(&self.status.as_u16())
            || self.mentions(&["prefill is incompatible"])
    }

    /// Whether the message may be about a rejected key, in which case it may quote a part that redaction misses.
    pub fn may_quote_key(&self) -> bool {
        let is_about_request = self.mentions(&["flagged", "moderation", "guardrail", "logprobs"]);
        self.status == StatusCode::UNAUTHORIZED || (self.status == StatusCode::FORBIDDEN && !is_about_request)
    }

    fn mentions(&self, phrases: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        phrases.iter().any(|phrase| message.contains(phrase))
    }
}

/// The status that an error inside a 200 stands for. OpenRouter and vLLM give it as the error's `code`.
fn implied_status(error: &Value) -> StatusCode {
    let code = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
    let stated = code.filter(|code| (400..600).contains(code)).and_then(|code| StatusCode::from_u16(code as u16).ok());
    let text = error.to_string().to_lowercase().replace('_', " ");
    let transient_phrases = ["rate limit", "overloaded", "server error", "timeout", "timed out", "unavailable"];
    let is_transient = transient_phrases.iter().any(|phrase| text.contains(phrase));
    stated.unwrap_or(if is_transient { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_inside_a_200_has_the_status_that_it_stands_for() {
        let read = |body: Value| {
            ServerError::of(StatusCode::OK, Some(&body), &[]).map(|error| (error.status.as_u16(), error.message))
        };
        let midway = json!({"message": {"content": "Answer: B"}, "error": {"code": 502, "message": "gone"}});
        for (body, status, message) in [
            (json!({"error": {"code": 402, "message": "no credit"}}), 402, "no credit"),
            (json!({"choices": [midway]}), 502, "gone"),
            (json!({"object": "error", "code": 400, "message": "too long"}), 400, "too long"),
            (json!([{"error": {"code": "429", "message": "slow"}}]), 429, "slow"),
            (json!({"error": {"type": "overloaded_error", "message": "busy"}}), 503, "busy"),
            (json!({"error": "no such adapter"}), 400, "no such adapter"),
            (json!({"error": {"code": 400, "message": "provider", "metadata": {"raw": "why"}}}), 400, "provider: why"),
        ] {
            assert_eq!(read(body), Some((status, message.into())));
        }
        assert_eq!(read(json!({"error": null, "choices": [{"message": {"content": "A"}}]})), None);
    }
}
