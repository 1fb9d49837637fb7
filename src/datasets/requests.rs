//! Serves the JSON Lines that `infer` reads. Each line asks a model to generate, to score choices or to embed, and gets
//! one line in response.

use futures::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::files::{UserFile, describe_json_error};
use crate::llm::{Llm, Message, Prompt, Sampling};

/// This many requests fill any batch, and the limit keeps a huge file from being tokenised all at once.
const MAX_IN_FLIGHT: usize = 4096;
const DEFAULT_MAX_TOKENS: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
struct Request {
    /// The id is read separately, so that a request that does not parse is still answered under its id.
    #[serde(rename = "id", default)]
    _id: serde::de::IgnoredAny,
    messages: Vec<Message>,
    #[serde(default)]
    reply_start: String,
    choices: Option<Vec<String>>,
    #[serde(default)]
    embed: bool,
    max_tokens: Option<usize>,
    temperature: Option<f32>,
    top_p: Option<f32>,
    top_k: Option<usize>,
    repetition_penalty: Option<f32>,
    stop: Option<Stop>,
    ignore_eos: Option<bool>,
    seed: Option<u64>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`stop` must be a string or a list of strings")]
enum Stop {
    One(String),
    Many(Vec<String>),
}

/// One line of output.
pub struct Response {
    pub line: String,
    /// Why the request was not served, with its place in the file.
    pub error: Option<String>,
}

/// Serves all requests together and yields their responses in input order. Only a failure of the
/// model as a whole is an `Err`.
pub fn serve<'a>(file: &'a UserFile, llm: &'a dyn Llm) -> impl Stream<Item = Result<Response>> + 'a {
    let respond = move |(number, line): (usize, &'a str)| async move {
        let id = serde_json::from_str::<Value>(line).map_or(Value::Null, |request| request["id"].clone());
        match answer(line, &id, llm).await {
            Ok(line) => Ok(Response { line, error: None }),
            Err(error) if error.is_call() => Ok(Response {
                line: json!({"id": id, "error": error.message}).to_string(),
                error: Some(format!("{}:{number}: {error}", file.name)),
            }),
            Err(error) => Err(error),
        }
    };
    stream::iter(file.lines()).map(respond).buffered(MAX_IN_FLIGHT)
}

/// Serves one request, and returns its line of output.
pub async fn answer(line: &str, id: &Value, llm: &dyn Llm) -> Result<String> {
    let request: Request = serde_json::from_str(line).map_err(|e| Error::call(describe_json_error(&e)))?;
    let prompt = Prompt { messages: request.messages, reply_start: request.reply_start };
    match (request.choices, request.embed) {
        (Some(_), true) => Err(Error::call("a request has `choices` or `embed`, not both")),
        (Some(choices), false) => match llm.score(prompt, choices).await? {
            scores if scores.logprobs.is_empty() => {
                Err(Error::call("the endpoint gave no log-probability for some choice"))
            }
            scores => with_id(id, scores),
        },
        (None, true) => with_id(id, llm.embed(prompt).await?),
        (None, false) => {
            let defaults = Sampling::greedy(DEFAULT_MAX_TOKENS);
            let sampling = Sampling {
                max_tokens: request.max_tokens.unwrap_or(defaults.max_tokens),
                temperature: request.temperature.unwrap_or(defaults.temperature),
                top_p: request.top_p.unwrap_or(defaults.top_p),
                top_k: request.top_k.unwrap_or(defaults.top_k),
                repetition_penalty: request.repetition_penalty.unwrap_or(defaults.repetition_penalty),
                stop: match request.stop {
                    None => defaults.stop,
                    Some(Stop::One(stop)) => vec![stop],
                    Some(Stop::Many(stops)) => stops,
                },
                ignore_eos: request.ignore_eos.unwrap_or(defaults.ignore_eos),
                seed: request.seed.unwrap_or(defaults.seed),
            };
            with_id(id, llm.generate(prompt, sampling).await?)
        }
    }
}

fn with_id(id: &Value, reply: impl Serialize) -> Result<String> {
    #[derive(Serialize)]
    struct Line<'a, T> {
        id: &'a Value,
        #[serde(flatten)]
        reply: T,
    }
    serde_json::to_string(&Line { id, reply }).map_err(Error::failure)
}
