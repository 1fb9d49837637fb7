//! A model behind OpenAI's chat completions: vLLM, SGLang, llama-server, Ollama, a hosted API or a gateway.
//! `request` words a call, `client` gets it through, and `reply` reads what came back. This file chooses each
//! request's form from what the server has shown: whether its model thinks, and what it refuses.

mod adjustments;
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
use self::client::Client;
use self::failure::{Failure, stop};
pub use self::key::Key;
use self::reply::Completion;
use self::request::Request;
use crate::error::{Error, Kind, Result};
use crate::llm::{Embedding, Generation, Llm, Message, Prompt, Reply, Role, Sampling, Scores};
use crate::models::{Dialect, EndpointSettings};

/// Must grow whenever the same call could give another request, or its reply another reading.
pub const VERSION: u32 = 3;

/// Room to write a label right after the reply's start, and room to write that start too.
const LABEL_TOKENS: usize = 2;
const START_AND_LABEL_TOKENS: usize = 16;

/// The budget of a model that thinks without being given one, as in process.
const DEFAULT_THINKING: usize = 4096;

/// A prompt that no server has a reason to refuse, and room to think about it.
const TEST_PROMPT: &str = "Reply with the word OK.";
const TEST_TOKENS: usize = 1024;

/// Calls in a row that are refused before the test prompt is tried in their place.
const MAX_REFUSALS: usize = 8;

/// Ollama's smallest default, and the fewest bytes that a token of prose is taken to have.
const OLLAMA_CONTEXT: usize = 4096;
const BYTES_PER_TOKEN: usize = 3;

pub struct Endpoint {
    settings: EndpointSettings,
    /// The user's budget for thoughts, which servers count as part of the reply.
    thinking: Option<usize>,
    client: Client,
    /// A call keeps its slot while it waits to try again, so a struggling server gets fewer requests.
    slots: Semaphore,
    adjustments: RefCell<Adjustments>,
    /// The model was asked to think, or has been seen to.
    thinks: Cell<bool>,
    thinking_test: OnceCell<Result<()>>,
    /// Whether Ollama shows a prompt as it renders it.
    renders_prompts: OnceCell<bool>,
    /// The calls that have been refused since one was served.
    refusals: Cell<usize>,
    /// Why no more requests are sent. It is locked while that is being decided.
    stopped: Mutex<Option<Error>>,
}

/// What a call asks for.
#[derive(Clone, Copy)]
enum Output<'a> {
    Text(&'a Sampling),
    Label,
    /// A reply that shows whether the model thinks.
    Test,
    /// No reply, but the prompt as Ollama's template renders it.
    RenderedPrompt,
}

/// A reply, and the form of the request that gave it.
struct Exchange {
    completion: Completion,
    had_room_to_think: bool,
    is_continued: bool,
}

/// All that decides a reply, as far as a client can know it.
pub fn identity(name: &str, settings: &EndpointSettings) -> blake3::Hash {
    let EndpointSettings { model, server, revision, top_logprobs, extra, omit, .. } = settings;
    let address = || json!(settings.address().map(String::from));
    let served = revision.as_ref().map_or_else(address, |revision| json!([name, revision]));
    blake3::hash(json!([served, model, server, top_logprobs, extra, omit]).to_string().as_bytes())
}

impl Endpoint {
    /// Contacts nothing until a call is awaited.
    pub fn new(name: &str, settings: &EndpointSettings, thinking: Option<usize>) -> Result<Self> {
        Ok(Self {
            client: Client::new(name, settings)?,
            settings: settings.clone(),
            thinking,
            slots: Semaphore::new(settings.concurrency.get().into()),
            adjustments: RefCell::default(),
            thinks: Cell::new(request::thinking_switch(&settings.extra).unwrap_or(thinking.is_some())),
            thinking_test: OnceCell::new(),
            renders_prompts: OnceCell::new(),
            refusals: Cell::new(0),
            stopped: Mutex::default(),
        })
    }

    async fn complete(&self, prompt: &Prompt, output: Output<'_>) -> Result<Exchange> {
        let _slot = self.slots.acquire().await;
        let stopped = self.stopped.lock().await.clone();
        stopped.map_or(Ok(()), Err)?;
        match self.answer(prompt, output).await {
            Ok(exchange) => {
                self.refusals.set(0);
                Ok(exchange)
            }
            Err(Failure::Refused { error, .. }) => self.count_refusal(prompt, output).await.and(Err(error)),
            Err(Failure::Other(error)) => Err(error),
        }
    }

    /// A model that turns out to think is asked once more, with room for that.
    async fn answer(&self, prompt: &Prompt, output: Output<'_>) -> Result<Exchange, Failure> {
        if self.settings.server == Dialect::Ollama {
            self.check_ollama(prompt, output).await?;
        }
        let start = &prompt.reply_start;
        let has_stops = matches!(output, Output::Text(sampling) if !sampling.stop.is_empty());
        // A reply that was continued or stopped among its thoughts looks like any other.
        if self.can_continue() && (has_stops || !start.is_empty()) {
            self.test_for_thinking().await?;
        }
        let mut exchange = self.exchange(prompt, output).await?;
        if !exchange.had_room_to_think {
            let reply = &exchange.completion;
            let has_begun = !start.is_empty() && reply.text.trim_start().starts_with(start);
            if reply.shows_thinking() {
                self.thinks.set(true);
            } else if reply.is_cut_off && !has_begun {
                // Thoughts that the template opened have no marker until they end.
                self.test_for_thinking().await?;
            }
            if self.thinks.get() && (reply.is_cut_off || exchange.is_continued) {
                exchange = self.exchange(prompt, output).await?;
            }
        }
        let reply = &exchange.completion;
        if exchange.had_room_to_think && reply.is_cut_off && (reply.text.is_empty() || !reply.has_thoughts) {
            let label = self.client.label();
            let error = Error::call(format!(
                "{label} reached its token limit before it had answered; raise `thinking` in models.toml"
            ));
            return Err(Failure::Refused { error, said: String::new() });
        }
        Ok(exchange)
    }

    /// Sends the request until it is served, or refused for something that cannot be adjusted.
    async fn exchange(&self, prompt: &Prompt, output: Output<'_>) -> Result<Exchange, Failure> {
        loop {
            let had_room_to_think = self.thinks.get();
            let request = self.request(prompt, output)?;
            let body = request.body(&self.settings, &self.adjustments.borrow())?;
            let outcome = self.client.complete(body.clone()).await;
            let is_adjusted = matches!(&outcome, Err(Failure::Refused { said, .. })
                if self.adjustments.borrow_mut().learn(said, &body, request.is_prefilled(), &self.settings.extra));
            if !is_adjusted {
                return Ok(Exchange { completion: outcome?, had_room_to_think, is_continued: request.is_continued });
            }
        }
    }

    fn can_continue(&self) -> bool {
        self.settings.server != Dialect::Openai && !self.thinks.get() && !self.adjustments.borrow().refuses_prefill
    }

    fn request<'a>(&self, prompt: &'a Prompt, output: Output) -> Result<Request<'a>> {
        let is_ollama = self.settings.server == Dialect::Ollama;
        let context = self.settings.context.unwrap_or(if is_ollama { OLLAMA_CONTEXT } else { usize::MAX });
        let bytes: usize = prompt.messages.iter().map(|message| message.content.len()).sum();
        let room = context.saturating_sub(bytes / BYTES_PER_TOKEN);
        let is_continued = self.can_continue() && !matches!(output, Output::Test);
        let wants_thinking = self.thinking.is_some();
        let mut sampling = match output {
            Output::Text(sampling) => sampling.clone(),
            Output::Label => Sampling::greedy(if is_continued { LABEL_TOKENS } else { START_AND_LABEL_TOKENS }),
            Output::Test => Sampling::greedy(TEST_TOKENS.min(context / 2).max(1)),
            Output::RenderedPrompt => return Ok(Request::to_render(prompt, is_continued, wants_thinking)),
        };
        sampling.check()?;
        if self.thinks.get() {
            let budget = self.thinking.unwrap_or(DEFAULT_THINKING.min(room.saturating_sub(sampling.max_tokens)));
            sampling.max_tokens = sampling.max_tokens.saturating_add(budget);
        }
        if is_ollama && sampling.max_tokens > room {
            return Err(Error::call(format!(
                "this call may not fit in {context} tokens, and Ollama would cut it without saying so; \
                 raise OLLAMA_CONTEXT_LENGTH, and `context` in models.toml"
            )));
        }
        let wants_logprobs = matches!(output, Output::Label) && self.settings.top_logprobs > 0;
        Ok(Request { prompt, sampling, wants_logprobs, wants_thinking, is_continued, is_render_only: false })
    }

    /// Sends the test prompt, once, to see whether the model thinks although it was not asked to.
    async fn test_for_thinking(&self) -> Result<()> {
        let test = || async {
            let messages = vec![Message { role: Role::User, content: TEST_PROMPT.into() }];
            match self.exchange(&Prompt { messages, reply_start: String::new() }, Output::Test).await {
                Ok(exchange) => self.thinks.update(|thinks| thinks || exchange.completion.shows_thinking()),
                Err(Failure::Other(error)) if !error.is_call() => return Err(error),
                Err(Failure::Other(error)) if error.kind != Kind::MalformedReply => {
                    return Err(stop(error.message, "check the server"));
                }
                // A refusal or an empty reply shows no thoughts, and the calls themselves will say what is wrong.
                Err(_) => {}
            }
            Ok(())
        };
        self.thinking_test.get_or_init(test).await.clone()
    }

    /// Stops the model if the server refuses the request whatever its text. Inputs that are too long or flagged
    /// may well come in a row, and stop nothing.
    async fn count_refusal(&self, prompt: &Prompt, output: Output<'_>) -> Result<()> {
        self.refusals.update(|count| count + 1);
        let mut stopped = self.stopped.lock().await;
        if stopped.is_none() && self.refusals.get() >= MAX_REFUSALS {
            let mut harmless = prompt.clone();
            harmless.messages.iter_mut().for_each(|message| message.content = TEST_PROMPT.into());
            *stopped = match self.answer(&harmless, output).await {
                Err(Failure::Refused { error, .. }) => Some(stop(
                    format!("every request fails: {error}"),
                    "check the key, the account, and the model's table in models.toml",
                )),
                Err(Failure::Other(error)) if !error.is_call() => Some(error),
                _ => None,
            };
            self.refusals.set(0);
        }
        stopped.clone().map_or(Ok(()), Err)
    }
}

impl Llm for Endpoint {
    fn generate(&self, prompt: Prompt, sampling: Sampling) -> Reply<'_, Generation> {
        Box::pin(async move {
            let exchange = self.complete(&prompt, Output::Text(&sampling)).await?;
            exchange.completion.generation(&prompt.reply_start, &sampling.stop, exchange.is_continued)
        })
    }

    fn score(&self, prompt: Prompt, choices: Vec<String>) -> Reply<'_, Scores> {
        Box::pin(async move {
            let exchange = self.complete(&prompt, Output::Label).await?;
            let label_is_first =
                !exchange.had_room_to_think && (exchange.is_continued || prompt.reply_start.is_empty());
            exchange.completion.scores(&prompt.reply_start, &choices, label_is_first)
        })
    }

    fn embed(&self, _: Prompt) -> Reply<'_, Embedding> {
        Box::pin(async { Err(Error::call("an endpoint does not give a model's hidden states")) })
    }
}
