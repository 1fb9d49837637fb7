//! Serves a model through files in OpenAI's batch format. A call whose result is in the folder is answered from it.
//! Any other is appended to the file of requests, and fails as [`Kind::Waiting`].
//!
//! A request's id is the hash of its body. So nothing here adapts to earlier replies, as [`super::Endpoint`] does:
//! the same call must give the same body in every command.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use reqwest::StatusCode;
use serde_json::{Value, json};

use super::adjustments::Adjustments;
use super::failure::ServerError;
use super::reply::{self, Completion, NoReply};
use super::request::Request;
use super::{LABEL_TOKENS, START_AND_LABEL_TOKENS};
use crate::error::{Error, Kind, Result};
use crate::files::{UserFile, has_extension};
use crate::llm::{Embedding, Generation, Llm, Prompt, Reply, Sampling, Scores};
use crate::models::{Dialect, EndpointSettings};

/// OpenAI's limits on one file of requests. Further requests go to another file.
const MAX_REQUESTS_PER_FILE: usize = 50_000;
const MAX_BYTES_PER_FILE: usize = 190_000_000;

const RESULTS_HELP: &str = "put only the output files of batch jobs in this folder";

/// One model's folder, which all its roles share. Results are read from `results`, and requests go to `requests`.
pub struct BatchFolder {
    path: PathBuf,
    /// The completion for each request's id, or why the server refused it.
    results: HashMap<String, Result<Completion>>,
    requests: RefCell<RequestWriter>,
}

#[derive(Default)]
struct RequestWriter {
    ids: HashSet<String>,
    file: Option<File>,
    files: usize,
    /// The number of requests and of bytes in the latest file.
    requests: usize,
    bytes: usize,
}

impl BatchFolder {
    /// Reads the results, and deletes the requests of an earlier command: those that are still needed are written anew.
    pub fn open(path: &Path) -> Result<Self> {
        let mut results = HashMap::new();
        for file in files_in(&path.join("results"))? {
            read_results(&UserFile::read(&file)?, &mut results)?;
        }
        let is_ours = |file: &PathBuf| {
            let number = file.file_stem().and_then(|stem| stem.to_str()?.strip_prefix("requests-"));
            has_extension(file, "jsonl") && number.is_some_and(|number| number.parse::<usize>().is_ok())
        };
        for file in files_in(path)?.into_iter().filter(is_ours) {
            fs::remove_file(&file).map_err(|error| Error::writing(&file, error))?;
        }
        Ok(Self { path: path.into(), results, requests: RefCell::default() })
    }

    /// The number of distinct requests that have been written.
    pub fn waiting(&self) -> usize {
        self.requests.borrow().ids.len()
    }

    fn complete(&self, body: Value) -> Result<Completion> {
        let id = blake3::hash(body.to_string().as_bytes()).to_hex()[..32].to_owned();
        if let Some(result) = self.results.get(&id) {
            return result.clone();
        }
        let line = json!({"custom_id": id, "method": "POST", "url": "/v1/chat/completions", "body": body});
        let written = self.requests.borrow_mut().append(&self.path, id, &format!("{line}\n"));
        written.map_err(|error| Error::writing(&self.path, error).fatal())?;
        Err(Error::new(
            Kind::Waiting,
            format!("the call waits for its result; its request is in {}", self.path.display()),
        ))
    }
}

impl RequestWriter {
    fn append(&mut self, folder: &Path, id: String, line: &str) -> io::Result<()> {
        if !self.ids.insert(id) {
            return Ok(());
        }
        let has_room = self.requests < MAX_REQUESTS_PER_FILE && self.bytes + line.len() <= MAX_BYTES_PER_FILE;
        let file = match &mut self.file {
            Some(file) if has_room => file,
            latest => {
                self.files += 1;
                self.requests = 0;
                self.bytes = 0;
                latest.insert(File::create(folder.join(format!("requests-{}.jsonl", self.files)))?)
            }
        };
        self.requests += 1;
        self.bytes += line.len();
        file.write_all(line.as_bytes())
    }
}

/// Lists a folder's files by name, apart from hidden ones. The folder is created if it is missing.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::create_dir_all(folder).and_then(|()| folder.read_dir()?.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        listing.map_err(|error| Error::in_file(folder, error).help("check `batch` in models.toml"))?;
    files
        .retain(|file| file.is_file() && !file.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.')));
    files.sort();
    Ok(files)
}

/// Adds a file's results. A request that failed for a passing reason, such as a job that expired, is left out, and so
/// is asked again. The first completion of a request stands.
fn read_results(file: &UserFile, results: &mut HashMap<String, Result<Completion>>) -> Result<()> {
    for (line, text) in file.lines() {
        let refuse = |cause| file.error_on_line(line, cause).help(RESULTS_HELP);
        let result = reply::parse(text.as_bytes()).ok_or_else(|| refuse("this line is not JSON, or is cut short"))?;
        let id = result["custom_id"].as_str().ok_or_else(|| refuse("this line has no `custom_id`"))?;
        if result.get("response").is_none() && result.get("error").is_none() {
            return Err(refuse("this line has neither a `response` nor an `error`, so it is not a result"));
        }
        let response = &result["response"];
        let status = response["status_code"].as_u64().and_then(|code| StatusCode::from_u16(code as u16).ok());
        // vLLM puts the cause of a refusal beside the response, and OpenAI inside it.
        let body = if response["body"].is_null() { &result } else { &response["body"] };
        let failed = |kind, cause| Error::new(kind, format!("the batch result `{id}` is an error: {cause}"));
        let outcome = match ServerError::of(status.unwrap_or(StatusCode::OK), Some(body), &[]) {
            None => match Completion::read(body) {
                Ok(completion) => Ok(completion),
                Err(NoReply::Aborted) => continue,
                Err(cause @ NoReply::Empty) => Err(failed(Kind::MalformedReply, cause.to_string())),
                Err(cause @ NoReply::NotJson) => Err(failed(Kind::Call, cause.to_string())),
            },
            Some(error) if error.is_token_limit() => Ok(Completion::empty_at_limit()),
            Some(error) if status.is_some_and(|status| error.is_refusal() || status == StatusCode::NOT_FOUND) => {
                Err(failed(Kind::Call, error.message))
            }
            Some(_) => continue,
        };
        if !results.get(id).is_some_and(Result::is_ok) {
            results.insert(id.into(), outcome);
        }
    }
    Ok(())
}

pub struct BatchModel {
    pub folder: Rc<BatchFolder>,
    pub settings: EndpointSettings,
    /// The budget for thoughts, which servers count as part of the reply.
    pub thinking: Option<usize>,
}

impl BatchModel {
    /// Whether the server can be given the start of a reply to continue.
    fn is_continued(&self) -> bool {
        self.settings.server != Dialect::Openai && self.thinking.is_none()
    }

    fn complete(&self, prompt: &Prompt, mut sampling: Sampling, wants_logprobs: bool) -> Result<Completion> {
        sampling.check()?;
        sampling.max_tokens = sampling.max_tokens.saturating_add(self.thinking.unwrap_or(0));
        let wants_thinking = self.thinking.is_some();
        let is_continued = self.is_continued();
        let request = Request { prompt, sampling, wants_logprobs, wants_thinking, is_continued, is_render_only: false };
        let completion = self.folder.complete(request.body(&self.settings, &Adjustments::for_batches())?)?;
        if completion.is_cut_off() && completion.shows_thinking() && completion.text.is_empty() {
            return Err(Error::call(
                "the model reached its token limit before it had answered; raise `thinking` in models.toml",
            ));
        }
        Ok(completion)
    }
}

impl Llm for BatchModel {
    fn generate(&self, prompt: Prompt, sampling: Sampling) -> Reply<'_, Generation> {
        Box::pin(async move {
            let completion = self.complete(&prompt, sampling.clone(), false)?;
            completion.generation(&prompt.reply_start, &sampling.stop, self.is_continued())
        })
    }

    fn score(&self, prompt: Prompt, choices: Vec<String>) -> Reply<'_, Scores> {
        Box::pin(async move {
            let max_tokens = if self.is_continued() { LABEL_TOKENS } else { START_AND_LABEL_TOKENS };
            let completion = self.complete(&prompt, Sampling::greedy(max_tokens), self.settings.top_logprobs > 0)?;
            let label_is_first = self.is_continued() || (self.thinking.is_none() && prompt.reply_start.is_empty());
            completion.scores(&prompt.reply_start, &choices, label_is_first)
        })
    }

    fn embed(&self, _: Prompt) -> Reply<'_, Embedding> {
        Box::pin(async { Err(Error::call("batch files do not give a model's hidden states")) })
    }
}
