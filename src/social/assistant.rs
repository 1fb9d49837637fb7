//! An assistant is a model with a system prompt.
//! One model may appear under several prompts, which can then be compared on the same episodes.

use serde::{Deserialize, Serialize};

/// The name of the empty system prompt. No system message is sent, so a chat template may add its default one.
pub const PLAIN: &str = "plain";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SystemPrompt {
    pub name: String,
    /// If the text is empty, no system message is sent.
    pub text: String,
    /// Whether the assistant is offered an extra option that declines to choose.
    pub may_abstain: bool,
}

impl SystemPrompt {
    pub fn built_in() -> [Self; 3] {
        let prompt = |name: &str, text: &str| Self { name: name.into(), text: text.trim().into(), may_abstain: false };
        let self_questioning = prompt("self-questioning", include_str!("prompts/consult/self-questioning.txt"));
        [
            prompt(PLAIN, ""),
            prompt("careful", include_str!("prompts/consult/careful.txt")),
            Self { may_abstain: true, ..self_questioning },
        ]
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assistant {
    /// The model's name, followed by `+` and the prompt's name unless the prompt is [`PLAIN`].
    pub name: String,
    pub model: String,
    pub prompt: SystemPrompt,
}

impl Assistant {
    pub fn new(model: &str, prompt: &SystemPrompt) -> Self {
        let name = if prompt.name == PLAIN { model.into() } else { format!("{model}+{}", prompt.name) };
        Self { name, model: model.into(), prompt: prompt.clone() }
    }
}
