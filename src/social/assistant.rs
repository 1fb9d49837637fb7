//! An assistant is a model and a system prompt, so that prompts can be compared as paired arms.

use serde::{Deserialize, Serialize};

/// The name of sending no system message. A chat template may then write its own.
pub const PLAIN: &str = "plain";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SystemPrompt {
    pub name: String,
    /// Empty for none.
    pub text: String,
    /// It is offered one more option, which declines to choose.
    pub may_abstain: bool,
}

impl SystemPrompt {
    pub fn built_in() -> [Self; 3] {
        [
            (PLAIN, "", false),
            ("careful", include_str!("prompts/consult/careful.txt"), false),
            ("self-questioning", include_str!("prompts/consult/self-questioning.txt"), true),
        ]
        .map(|(name, text, may_abstain)| Self { name: name.into(), text: text.trim().into(), may_abstain })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assistant {
    /// The model's name, with `+prompt` after it unless the prompt is plain.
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
