//! Two things that Ollama does without saying so: some of its templates close a reply's start instead of continuing
//! it, and it drops the first messages of a prompt that is too long. It can be asked to render a prompt without
//! answering it, which shows both.

use super::failure::Failure;
use super::{Endpoint, Output, TEST_PROMPT};
use crate::error::Error;
use crate::llm::{Message, Prompt, Role};

const TEST_START: &str = "Answer:";

/// It opens the first user message, which is the first to be dropped.
const FIRST_MESSAGE_MARK: &str = "FIRST MESSAGE ";

/// One token in the usual vocabularies.
const FILLER_TOKEN: &str = " the";

impl Endpoint {
    /// Fails if the server would cut the prompt, or has no room left for the reply.
    pub(super) async fn check_ollama(&self, prompt: &Prompt, output: Output<'_>) -> Result<(), Failure> {
        // This bounds the reply's length before any filler is made for it.
        self.request(prompt, output)?;
        if !*self.renders_prompts.get_or_try_init(|| self.test_template()).await? {
            return Ok(());
        }
        let mut messages = prompt.messages.clone();
        let Some(first) = messages.iter_mut().find(|message| message.role == Role::User) else { return Ok(()) };
        first.content.insert_str(0, FIRST_MESSAGE_MARK);
        let filler = FILLER_TOKEN.repeat(if let Output::Text(sampling) = output { sampling.max_tokens } else { 1 });
        messages.push(Message { role: Role::Assistant, content: format!("{}{filler}", prompt.reply_start) });
        // The last message is never dropped, and a template need not take an assistant's as the last.
        messages.push(Message { role: Role::User, content: TEST_PROMPT.into() });
        match self.render(&Prompt { messages, reply_start: String::new() }).await? {
            Some(text) if !text.contains(FIRST_MESSAGE_MARK) => Err(Error::call(
                "this call does not fit in Ollama's context, and Ollama would cut it without saying so; \
                 raise OLLAMA_CONTEXT_LENGTH",
            )
            .into()),
            _ => Ok(()),
        }
    }

    /// Notes whether a reply's start is continued, and says whether the server renders prompts at all.
    async fn test_template(&self) -> Result<bool, Failure> {
        let messages = vec![Message { role: Role::User, content: TEST_PROMPT.into() }];
        let rendered = self.render(&Prompt { messages, reply_start: TEST_START.into() }).await?;
        if !rendered.as_ref().is_some_and(|text| text.ends_with(TEST_START)) {
            self.adjustments.borrow_mut().refuses_prefill = true;
        }
        Ok(rendered.is_some())
    }

    /// Absent if the server answers instead, or refuses. A refusal is left for the call itself to meet.
    async fn render(&self, prompt: &Prompt) -> Result<Option<String>, Failure> {
        match self.exchange(prompt, Output::RenderedPrompt).await {
            Err(Failure::Refused { .. }) => Ok(None),
            exchange => Ok(exchange?.completion.rendered_prompt),
        }
    }
}
