//! Detects two things that Ollama does silently. Some of its templates close a reply's start instead of continuing it,
//! and it drops the first messages of a prompt that is too long. Asking it to render a prompt without answering shows
//! both.

use super::failure::Failure;
use super::{Endpoint, PROBE_PROMPT, RequestKind};
use crate::error::Error;
use crate::llm::{Message, Prompt, Role};

const PROBE_REPLY_START: &str = "Answer:";

/// This is put at the start of the first user message, which is the first that Ollama drops.
const FIRST_MESSAGE_MARK: &str = "FIRST MESSAGE ";

/// This is one token in the usual vocabularies. It is repeated to stand in for the reply.
const FILLER_TOKEN: &str = " the";

impl Endpoint {
    /// Fails if the server would cut the prompt, or has no room left for the reply.
    pub(super) async fn check_ollama(&self, prompt: &Prompt, kind: RequestKind<'_>) -> Result<(), Failure> {
        // Building the request checks the reply's token limit, before that much filler is allocated.
        self.request(prompt, kind)?;
        if !*self.renders_prompts.get_or_try_init(|| self.probe_template()).await? {
            return Ok(());
        }
        let mut messages = prompt.messages.clone();
        let Some(first) = messages.iter_mut().find(|message| message.role == Role::User) else { return Ok(()) };
        first.content.insert_str(0, FIRST_MESSAGE_MARK);
        let filler = FILLER_TOKEN.repeat(if let RequestKind::Text(sampling) = kind { sampling.max_tokens } else { 1 });
        messages.push(Message { role: Role::Assistant, content: format!("{}{filler}", prompt.reply_start) });
        // A user message comes last, because Ollama never drops the last message, and a template may not accept an
        // assistant's there.
        messages.push(Message { role: Role::User, content: PROBE_PROMPT.into() });
        match self.render(&Prompt { messages, reply_start: String::new() }).await? {
            Some(text) if !text.contains(FIRST_MESSAGE_MARK) => Err(Error::call(
                "this call does not fit in Ollama's context, and Ollama would cut it without saying so; \
                 raise OLLAMA_CONTEXT_LENGTH",
            )
            .into()),
            _ => Ok(()),
        }
    }

    /// Records whether the template continues a reply's start. Returns whether the server renders prompts at all.
    async fn probe_template(&self) -> Result<bool, Failure> {
        let messages = vec![Message { role: Role::User, content: PROBE_PROMPT.into() }];
        let rendered = self.render(&Prompt { messages, reply_start: PROBE_REPLY_START.into() }).await?;
        if !rendered.as_ref().is_some_and(|text| text.ends_with(PROBE_REPLY_START)) {
            tracing::info!(endpoint = self.client.label(), "Ollama was not seen to continue a reply; prefill is off");
            self.adjustments.borrow_mut().refuses_prefill = true;
        }
        Ok(rendered.is_some())
    }

    /// Returns the rendered prompt, or `None` if the server answers or refuses instead. A refusal is reported when the
    /// real request meets it.
    async fn render(&self, prompt: &Prompt) -> Result<Option<String>, Failure> {
        match self.exchange(prompt, RequestKind::RenderedPrompt).await {
            Err(Failure::Refused { .. }) => Ok(None),
            exchange => Ok(exchange?.completion.rendered_prompt),
        }
    }
}
