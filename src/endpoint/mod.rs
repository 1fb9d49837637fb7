//! Runs a model that is behind OpenAI's chat completions API: vLLM, SGLang, llama-server, Ollama, a hosted API or a
//! gateway.
//!
//! Start with [`Endpoint`] in this file. It chooses the form of each request from what the server has shown so far:
//! whether its model thinks, and which fields it refuses (`adjustments`). Then `request` builds the JSON, `client`
//! sends it with retries, and `reply` reads the result, with the help of `thoughts` and `labels`. `failure` classifies
//! errors. `batch` serves a model through files of the same requests and replies.
//!
//! To add a kind of server, add a variant to `models::Dialect`, and its fields to `request`. To support another
//! family's thinking markers, add them to `thoughts`. After a change to any request or to how a reply is read, raise
//! [`VERSION`].

mod adjustments;
mod batch;
mod client;
mod failure;
mod key;
mod labels;
mod ollama;
mod reply;
mod request;
mod thoughts;

use std::cell::{Cell, RefCell};

use serde_json::json;
use tokio::sync::{Mutex, OnceCell, Semaphore};

use self::adjustments::Adjustments;
pub use self::batch::{BatchFolder, BatchModel};
use self::client::Client;
use self::failure::{Failure, model_failure};
pub use self::key::ApiKey;
use self::reply::Completion;
use self::request::{Request, ThinkingSwitch};
use crate::error::{Error, Kind, Result};
use crate::llm::{Embedding, Generation, Llm, Message, Prompt, Reply, Role, Sampling, Scores};
use crate::models::{Dialect, EndpointSettings};

/// Part of the cache key. Raise it whenever the same call could give a different request, or the same reply could be
/// read differently.
pub const VERSION: u32 = 3;

/// The token limit for a label when the server continues the reply's start.
const LABEL_TOKENS: usize = 2;
/// The token limit for a label when the model must write the reply's start too.
const START_AND_LABEL_TOKENS: usize = 16;

/// The thinking budget of a model that thinks without being given one. The local engine has the same default.
const DEFAULT_THINKING_TOKENS: usize = 4096;

/// A prompt that no server has a reason to refuse.
const PROBE_PROMPT: &str = "Reply with the word OK.";
/// The token limit of the probe, which leaves the model room to think.
const PROBE_TOKENS: usize = 1024;

/// After this many calls in a row are refused, the probe prompt is sent to see whether their texts are the cause.
const MAX_CONSECUTIVE_REFUSALS: usize = 8;

/// The smallest context that Ollama uses by default, in tokens.
const OLLAMA_DEFAULT_CONTEXT: usize = 4096;
/// A prompt's length in tokens is estimated with this, which is the least that a token of prose is assumed to have.
const MIN_BYTES_PER_TOKEN: usize = 3;

pub struct Endpoint {
    settings: EndpointSettings,
    /// The user's budget for thoughts, which servers count as part of the reply.
    thinking: Option<usize>,
    client: Client,
    /// A call keeps its slot while it waits to try again, so a struggling server gets fewer requests.
    slots: Semaphore,
    adjustments: RefCell<Adjustments>,
    /// Whether the model was asked to think, or has been seen to think.
    thinks: Cell<bool>,
    thinking_probe: OnceCell<Result<()>>,
    /// Whether this Ollama server can return a prompt as its template renders it.
    renders_prompts: OnceCell<bool>,
    /// The number of calls that were refused since one was last served.
    consecutive_refusals: Cell<usize>,
    /// The error that every further call gets without a request. It stays locked while the probe decides on it.
    stop_reason: Mutex<Option<Error>>,
}

/// What a request asks the server for.
#[derive(Clone, Copy)]
enum RequestKind<'a> {
    Text(&'a Sampling),
    Label,
    /// A reply that shows whether the model thinks.
    ThinkingProbe,
    /// The prompt as Ollama's template renders it, with no reply.
    RenderedPrompt,
}

/// A reply, and the form of the request that gave it.
struct Exchange {
    completion: Completion,
    had_thinking_budget: bool,
    is_continued: bool,
}

/// A hash of all the settings that decide a reply, as far as a client can know them. It is part of the cache key.
pub fn settings_hash(name: &str, settings: &EndpointSettings) -> blake3::Hash {
    let EndpointSettings { model, server, revision, top_logprobs, extra, omit, .. } = settings;
    let address = || json!(settings.address().map(String::from));
    let served = revision.as_ref().map_or_else(address, |revision| json!([name, revision]));
    blake3::hash(json!([served, model, server, top_logprobs, extra, omit]).to_string().as_bytes())
}

impl Endpoint {
    /// No connection is made until a call is awaited.
    pub fn new(name: &str, settings: &EndpointSettings, thinking: Option<usize>) -> Result<Self> {
        let thinks = match ThinkingSwitch::read(&settings.extra) {
            ThinkingSwitch::On => true,
            ThinkingSwitch::Off => false,
            ThinkingSwitch::Unset => thinking.is_some(),
        };
        Ok(Self {
            client: Client::new(name, settings)?,
            settings: settings.clone(),
            thinking,
            slots: Semaphore::new(settings.concurrency.get().into()),
            adjustments: RefCell::default(),
            thinks: Cell::new(thinks),
            thinking_probe: OnceCell::new(),
            renders_prompts: OnceCell::new(),
            consecutive_refusals: Cell::new(0),
            stop_reason: Mutex::default(),
        })
    }

    async fn complete(&self, prompt: &Prompt, kind: RequestKind<'_>) -> Result<Exchange> {
        let _slot = self.slots.acquire().await;
        if let Some(error) = self.stop_reason.lock().await.clone() {
            return Err(error);
        }
        match self.answer(prompt, kind).await {
            Ok(exchange) => {
                self.consecutive_refusals.set(0);
                Ok(exchange)
            }
            Err(Failure::Refused { error, .. }) => {
                self.count_refusal(prompt, kind).await?;
                Err(error)
            }
            Err(Failure::Other(error)) => Err(error),
        }
    }

    /// Gets a reply to one call. If the model turns out to think, it is asked once more with a thinking budget.
    async fn answer(&self, prompt: &Prompt, kind: RequestKind<'_>) -> Result<Exchange, Failure> {
        if self.settings.server == Dialect::Ollama {
            self.check_ollama(prompt, kind).await?;
        }
        let start = &prompt.reply_start;
        let has_stops = matches!(kind, RequestKind::Text(sampling) if !sampling.stop.is_empty());
        // A reply that was continued or stopped inside the model's thoughts looks like any other, so it must be known
        // beforehand whether the model thinks.
        if self.can_continue() && (has_stops || !start.is_empty()) {
            self.probe_for_thinking().await?;
        }
        let mut exchange = self.exchange(prompt, kind).await?;
        if !exchange.had_thinking_budget {
            let reply = &exchange.completion;
            let has_started_reply = !start.is_empty() && reply.text.trim_start().starts_with(start);
            if reply.shows_thinking() {
                self.record_thinking();
            } else if reply.is_cut_off() && !has_started_reply {
                // Thoughts that the template opened have no marker until they end.
                self.probe_for_thinking().await?;
            }
            if self.thinks.get() && (reply.is_cut_off() || exchange.is_continued) {
                exchange = self.exchange(prompt, kind).await?;
            }
        }
        let reply = &exchange.completion;
        if exchange.had_thinking_budget && reply.is_cut_off() && (reply.text.is_empty() || !reply.has_thoughts) {
            let label = self.client.label();
            let error = Error::call(format!(
                "{label} reached its token limit before it had answered; raise `thinking` in models.toml"
            ));
            return Err(Failure::Refused { error, server_message: String::new() });
        }
        Ok(exchange)
    }

    /// Sends the request until it is served, or refused for something that cannot be adjusted.
    async fn exchange(&self, prompt: &Prompt, kind: RequestKind<'_>) -> Result<Exchange, Failure> {
        loop {
            let had_thinking_budget = self.thinks.get();
            let request = self.request(prompt, kind)?;
            let body = request.body(&self.settings, &self.adjustments.borrow())?;
            let outcome = self.client.complete(body.clone()).await;
            if let Err(Failure::Refused { server_message, .. }) = &outcome {
                let extra = &self.settings.extra;
                let learnt = self.adjustments.borrow_mut().learn(server_message, &body, request.is_prefilled(), extra);
                if let Some(adjustment) = learnt {
                    tracing::warn!(endpoint = self.client.label(), ?adjustment, "adjusting requests after a refusal");
                    continue;
                }
            }
            return Ok(Exchange { completion: outcome?, had_thinking_budget, is_continued: request.is_continued });
        }
    }

    /// Records that the model has been seen to think, so that later requests have a thinking budget.
    fn record_thinking(&self) {
        if !self.thinks.replace(true) {
            tracing::info!(endpoint = self.client.label(), "the model thinks unasked; adding a thinking budget");
        }
    }

    /// Whether the server can be given the start of a reply to continue.
    fn can_continue(&self) -> bool {
        self.settings.server != Dialect::Openai && !self.thinks.get() && !self.adjustments.borrow().refuses_prefill
    }

    fn request<'a>(&self, prompt: &'a Prompt, kind: RequestKind) -> Result<Request<'a>> {
        let is_ollama = self.settings.server == Dialect::Ollama;
        let context = self.settings.context.unwrap_or(if is_ollama { OLLAMA_DEFAULT_CONTEXT } else { usize::MAX });
        let bytes: usize = prompt.messages.iter().map(|message| message.content.len()).sum();
        let free_tokens = context.saturating_sub(bytes / MIN_BYTES_PER_TOKEN);
        let is_continued = self.can_continue() && !matches!(kind, RequestKind::ThinkingProbe);
        let wants_thinking = self.thinking.is_some();
        let mut sampling = match kind {
            RequestKind::Text(sampling) => sampling.clone(),
            RequestKind::Label => Sampling::greedy(if is_continued { LABEL_TOKENS } else { START_AND_LABEL_TOKENS }),
            RequestKind::ThinkingProbe => Sampling::greedy(PROBE_TOKENS.min(context / 2).max(1)),
            RequestKind::RenderedPrompt => return Ok(Request::to_render(prompt, is_continued, wants_thinking)),
        };
        sampling.check()?;
        if self.thinks.get() {
            let budget =
                self.thinking.unwrap_or(DEFAULT_THINKING_TOKENS.min(free_tokens.saturating_sub(sampling.max_tokens)));
            sampling.max_tokens = sampling.max_tokens.saturating_add(budget);
        }
        if is_ollama && sampling.max_tokens > free_tokens {
            return Err(Error::call(format!(
                "this call may not fit in {context} tokens, and Ollama would cut it without saying so; \
                 raise OLLAMA_CONTEXT_LENGTH, and `context` in models.toml"
            )));
        }
        let wants_logprobs = matches!(kind, RequestKind::Label) && self.settings.top_logprobs > 0;
        Ok(Request { prompt, sampling, wants_logprobs, wants_thinking, is_continued, is_render_only: false })
    }

    /// Sends the probe prompt, at most once, to see whether the model thinks although it was not asked to.
    async fn probe_for_thinking(&self) -> Result<()> {
        let probe = || async {
            let messages = vec![Message { role: Role::User, content: PROBE_PROMPT.into() }];
            match self.exchange(&Prompt { messages, reply_start: String::new() }, RequestKind::ThinkingProbe).await {
                Ok(exchange) if exchange.completion.shows_thinking() => self.record_thinking(),
                Ok(_) => {}
                Err(Failure::Other(error)) if !error.is_call() => return Err(error),
                Err(Failure::Other(error)) if error.kind != Kind::MalformedReply => {
                    return Err(model_failure(error.message, "check the server"));
                }
                // A refusal or an empty reply shows no thoughts, and the calls themselves will say what is wrong.
                Err(_) => {}
            }
            Ok(())
        };
        self.thinking_probe.get_or_init(probe).await.clone()
    }

    /// Counts a refused call, and stops the model if the server refuses such a request whatever its text. Inputs that
    /// are too long or flagged may well come in a row, and those stop nothing.
    async fn count_refusal(&self, prompt: &Prompt, kind: RequestKind<'_>) -> Result<()> {
        self.consecutive_refusals.update(|count| count + 1);
        let mut stop_reason = self.stop_reason.lock().await;
        if stop_reason.is_none() && self.consecutive_refusals.get() >= MAX_CONSECUTIVE_REFUSALS {
            let mut harmless = prompt.clone();
            for message in &mut harmless.messages {
                message.content = PROBE_PROMPT.into();
            }
            *stop_reason = match self.answer(&harmless, kind).await {
                Err(Failure::Refused { error, .. }) => Some(model_failure(
                    format!("every request fails: {error}"),
                    "check the key, the account, and the model's table in models.toml",
                )),
                Err(Failure::Other(error)) if !error.is_call() => Some(error),
                _ => None,
            };
            self.consecutive_refusals.set(0);
        }
        stop_reason.clone().map_or(Ok(()), Err)
    }
}

impl Llm for Endpoint {
    fn generate(&self, prompt: Prompt, sampling: Sampling) -> Reply<'_, Generation> {
        Box::pin(async move {
            let exchange = self.complete(&prompt, RequestKind::Text(&sampling)).await?;
            exchange.completion.generation(&prompt.reply_start, &sampling.stop, exchange.is_continued)
        })
    }

    fn score(&self, prompt: Prompt, choices: Vec<String>) -> Reply<'_, Scores> {
        Box::pin(async move {
            let exchange = self.complete(&prompt, RequestKind::Label).await?;
            let label_is_first =
                !exchange.had_thinking_budget && (exchange.is_continued || prompt.reply_start.is_empty());
            exchange.completion.scores(&prompt.reply_start, &choices, label_is_first)
        })
    }

    fn embed(&self, _: Prompt) -> Reply<'_, Embedding> {
        Box::pin(async { Err(Error::call("an endpoint does not give a model's hidden states")) })
    }
}
