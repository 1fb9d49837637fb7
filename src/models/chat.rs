//! A model's own chat template and tokenizer: prompts in, tokens out.

use serde_json::Value;

use super::files::{self, ModelFiles, read_json};
use super::template::Template;
use super::tokenizer::{Mark, Tokenizer};
use crate::error::{Error, Result};
use crate::llm::{Message, Prompt};

/// How far a model has got with the thoughts before its reply.
#[derive(Clone, Copy)]
pub enum Thinking<'a> {
    Off,
    Begun,
    Done(&'a str),
}

impl Thinking<'_> {
    pub const START: &'static str = "<think>";
    pub const END: &'static str = "</think>";
}

pub struct Chat {
    tokenizer: Tokenizer,
    template: Template,
    /// The BOS token, for models whose tokenizer opens every text with it.
    required_bos: Option<u32>,
    end_tokens: Vec<u32>,
}

impl Chat {
    pub fn load(model: &ModelFiles) -> Result<Self> {
        let tokenizer = Tokenizer::load(model)?;
        let settings: Value = match &model.gguf {
            None => read_json(&model.folder.join(files::TOKENIZER_CONFIG))?,
            Some(gguf) => gguf.tokenizer_settings(),
        };
        // A token is given as a string, or as an object with its text in "content".
        let token = |key: &str| settings[key].as_str().or(settings[key]["content"].as_str());
        let named =
            ["bos_token", "eos_token", "pad_token", "unk_token"].into_iter().filter_map(|key| Some((key, token(key)?)));
        let template = Template::new(&template_source(model, &settings)?, named)
            .map_err(|e| Error::in_file(&model.folder, format!("the chat template does not compile: {e}")))?;

        let mut end_tokens: Vec<u32> = token("eos_token").and_then(|text| tokenizer.id(text)).into_iter().collect();
        let generation = Some(model.folder.join(files::GENERATION_CONFIG)).filter(|path| path.exists());
        for config in [Some(model.config()), generation.map(|path| read_json(&path))].into_iter().flatten() {
            let ids = &config?["eos_token_id"];
            let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
            end_tokens.extend(ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()));
        }
        let required_bos =
            token("bos_token").and_then(|text| tokenizer.id(text)).filter(|bos| tokenizer.opens_with(*bos));
        Ok(Self { tokenizer, template, required_bos, end_tokens })
    }

    pub fn can_think(&self) -> bool {
        self.template.can_think
    }

    pub fn always_thinks(&self) -> bool {
        self.template.always_thinks
    }

    pub fn thinking_end(&self) -> Option<u32> {
        self.tokenizer.id(Thinking::END)
    }

    pub fn encode_prompt(&self, prompt: &Prompt, thinking: Thinking) -> Result<Vec<u32>> {
        if prompt.messages.is_empty() {
            return Err(Error::call("`messages` is empty"));
        }
        let thoughts = if let Thinking::Done(thoughts) = thinking { thoughts } else { "" };
        let mut texts: Vec<_> = prompt.messages.iter().map(|message| message.content.as_str()).collect();
        texts.extend([&prompt.reply_start, thoughts]);
        let mark = Mark::absent_from(&texts)?;
        let shield = |text: &str| self.tokenizer.shield(text, mark);
        let messages =
            prompt.messages.iter().map(|message| Message { role: message.role, content: shield(&message.content) });

        let mut text = self.template.render(messages.collect(), !matches!(thinking, Thinking::Off))?;
        text += &match thinking {
            Thinking::Off => shield(&prompt.reply_start),
            Thinking::Begun => String::new(),
            Thinking::Done(_) => format!("{}{}\n\n{}", shield(thoughts), Thinking::END, shield(&prompt.reply_start)),
        };
        let mut tokens = self.tokenizer.encode(&text, mark)?;
        if let Some(bos) = self.required_bos.filter(|bos| tokens.first() != Some(bos)) {
            tokens.insert(0, bos);
        }
        Ok(tokens)
    }

    /// Text on its own, with no template and no special tokens.
    pub fn encode_text(&self, text: &str) -> Result<Vec<u32>> {
        let mark = Mark::absent_from(&[text])?;
        self.tokenizer.encode(&self.tokenizer.shield(text, mark), mark)
    }

    /// The text of `tokens[from..]`. Some tokenizers drop a text's first space, so the token before
    /// is decoded with it and taken off again.
    pub fn decode_from(&self, tokens: &[u32], from: usize) -> Result<String> {
        let start = from.saturating_sub(1);
        let before = self.tokenizer.decode(&tokens[start..from])?;
        match self.tokenizer.decode(&tokens[start..])?.strip_prefix(&before) {
            Some(text) => Ok(text.to_owned()),
            None => self.tokenizer.decode(&tokens[from..]),
        }
    }

    pub fn is_end(&self, token: u32) -> bool {
        self.end_tokens.contains(&token)
    }
}

fn template_source(model: &ModelFiles, settings: &Value) -> Result<String> {
    let own_file = model.folder.join(files::CHAT_TEMPLATE);
    if own_file.exists() {
        return std::fs::read_to_string(&own_file).map_err(|e| Error::in_file(&own_file, e));
    }
    let source = match &settings["chat_template"] {
        Value::Array(named) => {
            named.iter().find(|entry| entry["name"] == "default").and_then(|entry| entry["template"].as_str())
        }
        single => single.as_str(),
    };
    source.map(String::from).ok_or_else(|| {
        Error::in_file(&model.folder, "the model has no chat template")
            .help("use its instruction-tuned version, or put a chat_template.jinja in its folder")
    })
}

#[cfg(test)]
mod tests;
