//! What a server means by an error, whether it sends it with an error status or inside a 200.

use reqwest::StatusCode;
use serde_json::Value;

use crate::error::Error;

/// Why a call gave no reply.
pub enum Failure {
    /// Sending this request again would not help, but another request may be served.
    Refused {
        error: Error,
        /// The server's whole message.
        said: String,
    },
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// An error that would befall every other call too.
pub fn stop(message: String, help: &str) -> Error {
    Error::failure(message).help(format!("{help}; the same command then goes on where it stopped"))
}

pub struct ServerError {
    pub status: StatusCode,
    pub message: String,
}

impl ServerError {
    /// Absent for a success that holds no error.
    pub fn of(status: StatusCode, json: Option<&Value>, bytes: &[u8]) -> Option<Self> {
        // Gemini wraps its errors in a list.
        let body = json.map_or(&Value::Null, |json| json.get(0).unwrap_or(json));
        let is_filled = |error: &&Value| {
            error.as_str().is_some_and(|text| !text.is_empty()) || error.as_object().is_some_and(|map| !map.is_empty())
        };
        let nested = [&body["error"], &body["choices"][0]["error"]].into_iter().find(is_filled);
        let error = nested.or((body["object"] == "error" || !status.is_success()).then_some(body))?;
        let mut message = match error["message"].as_str().or(error.as_str()) {
            Some(message) => message.to_owned(),
            None if json.is_none() => String::from_utf8_lossy(bytes).into(),
            // JSON is written anew, so that no escape can hide a key from redaction.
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

    /// OpenAI answers 400 when a model is still reasoning at a small token limit.
    pub fn is_token_limit(&self) -> bool {
        self.status == StatusCode::BAD_REQUEST && self.mentions(&["model output limit was reached"])
    }

    /// Some builds of llama-server refuse to continue a reply with a 500.
    pub fn is_refusal(&self) -> bool {
        [400, 402, 403, 413, 422, 451, 501].contains(&self.status.as_u16())
            || self.mentions(&["prefill is incompatible"])
    }

    /// What a server says of a refused key may quote part of it.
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
    let given = code.filter(|code| (400..600).contains(code)).and_then(|code| StatusCode::from_u16(code as u16).ok());
    let text = error.to_string().to_lowercase().replace('_', " ");
    let may_pass = ["rate limit", "overloaded", "server error", "timeout", "timed out", "unavailable"];
    given.unwrap_or(match may_pass.iter().any(|words| text.contains(words)) {
        true => StatusCode::SERVICE_UNAVAILABLE,
        false => StatusCode::BAD_REQUEST,
    })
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
