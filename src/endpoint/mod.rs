//! A model behind OpenAI's chat completions: vLLM, SGLang, llama-server, Ollama or a gateway.
//! `request` words a call, `client` gets it through, and `reply` reads what came back.

mod client;
mod key;
mod reply;
mod request;

use serde_json::{Value, json};

use self::client::Client;
pub use self::key::Key;

use crate::error::{Error, Result};
use crate::llm::{Embedding, Generation, Llm, Prompt, Reply, Sampling, Scores};
use crate::models::{Dialect, EndpointSettings};

/// Must grow whenever the same call could give another request, or its reply another reading.
pub const VERSION: u32 = 1;

/// Room to write a label: right after the reply's start, or after writing that start too.
const LABEL_TOKENS: [usize; 2] = [2, 16];

/// Ollama's smallest default, and the fewest bytes that a token of prose is taken to have.
const OLLAMA_CONTEXT: usize = 4096;
const BYTES_PER_TOKEN: usize = 3;

pub struct Endpoint {
    settings: EndpointSettings,
    /// Tokens for a reply's hidden reasoning, which servers count as part of it.
    thinking: usize,
    client: Client,
}

/// All that decides a reply, as far as a client can know it.
pub fn identity(name: &str, settings: &EndpointSettings) -> blake3::Hash {
    let EndpointSettings { model, server, revision, top_logprobs, extra, omit, .. } = settings;
    let served =
        revision.as_ref().map_or_else(|| json!(settings.address().map(String::from)), |own| json!([name, own]));
    blake3::hash(json!([served, model, server, top_logprobs, extra, omit]).to_string().as_bytes())
}

impl Endpoint {
    /// Contacts nothing until a call is awaited.
    pub fn new(name: &str, settings: &EndpointSettings, thinking: Option<usize>) -> Result<Self> {
        Ok(Self { client: Client::new(name, settings)?, settings: settings.clone(), thinking: thinking.unwrap_or(0) })
    }

    fn body(&self, prompt: &Prompt, sampling: Sampling, wants_logprobs: bool) -> Result<Value> {
        sampling.check()?;
        let sampling = Sampling { max_tokens: sampling.max_tokens + self.thinking, ..sampling };
        let bytes: usize = prompt.messages.iter().map(|message| message.content.len()).sum();
        let context = self.settings.context.unwrap_or(OLLAMA_CONTEXT);
        if self.settings.server == Dialect::Ollama && bytes / BYTES_PER_TOKEN + sampling.max_tokens > context {
            return Err(Error::call(format!(
                "this call may not fit in {context} tokens, and Ollama would cut it without saying so; \
                 raise OLLAMA_CONTEXT_LENGTH, and `context` in models.toml"
            )));
        }
        request::body(&self.settings, prompt, &sampling, wants_logprobs)
    }
}

impl Llm for Endpoint {
    fn generate(&self, prompt: Prompt, sampling: Sampling) -> Reply<'_, Generation> {
        Box::pin(async move {
            let completion = self.client.complete(self.body(&prompt, sampling.clone(), false)?).await?;
            completion.generation(&prompt.reply_start, &sampling.stop, self.settings.server)
        })
    }

    fn score(&self, prompt: Prompt, choices: Vec<String>) -> Reply<'_, Scores> {
        Box::pin(async move {
            let writes_start = self.settings.server == Dialect::Openai;
            let body = self.body(
                &prompt,
                Sampling::greedy(LABEL_TOKENS[usize::from(writes_start)]),
                self.settings.top_logprobs > 0,
            )?;
            let label_is_first = self.thinking == 0 && (!writes_start || prompt.reply_start.is_empty());
            self.client.complete(body).await?.scores(&prompt.reply_start, &choices, label_is_first)
        })
    }

    fn embed(&self, _: Prompt) -> Reply<'_, Embedding> {
        Box::pin(async { Err(Error::call("an endpoint does not give a model's hidden states")) })
    }
}
