//! A model's own chat template and tokenizer: prompts in, tokens out.

use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;

use super::files::{self, ModelFiles, read_json};
use super::tokenizer::{Mark, Tokenizer};
use crate::error::{Error, Result};
use crate::llm::{Message, Prompt};

/// Template instructions per prompt: far above any real template, and an end to one that loops.
const FUEL: u64 = 10_000_000;
const TEMPLATE: &str = "chat template";

pub struct Chat {
    tokenizer: Tokenizer,
    templates: Environment<'static>,
    /// The BOS token, for models whose tokenizer opens every text with it.
    required_bos: Option<u32>,
    end_tokens: Vec<u32>,
}

impl Chat {
    pub fn load(model: &ModelFiles) -> Result<Self> {
        let tokenizer = Tokenizer::load(&model.folder.join(files::TOKENIZER))?;
        let settings: Value = read_json(&model.folder.join(files::TOKENIZER_CONFIG))?;
        // A token is given as a string, or as an object with its text in "content".
        let token = |key: &str| settings[key].as_str().or(settings[key]["content"].as_str());

        let mut templates = environment(template_source(model, &settings)?)
            .map_err(|e| Error::in_file(&model.folder, format!("the chat template does not compile: {e}")))?;
        for key in ["bos_token", "eos_token", "pad_token", "unk_token"] {
            if let Some(text) = token(key) {
                templates.add_global(key, text.to_owned());
            }
        }

        let mut end_tokens: Vec<u32> = token("eos_token").and_then(|text| tokenizer.id(text)).into_iter().collect();
        for name in [files::CONFIG, files::GENERATION_CONFIG] {
            let path = model.folder.join(name);
            if path.exists() {
                let ids = &read_json::<Value>(&path)?["eos_token_id"];
                let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
                end_tokens.extend(ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()));
            }
        }
        let required_bos =
            token("bos_token").and_then(|text| tokenizer.id(text)).filter(|bos| tokenizer.opens_with(*bos));
        Ok(Self { tokenizer, templates, required_bos, end_tokens })
    }

    pub fn encode_prompt(&self, prompt: &Prompt) -> Result<Vec<u32>> {
        if prompt.messages.is_empty() {
            return Err(Error::call("`messages` is empty"));
        }
        let mut texts: Vec<_> = prompt.messages.iter().map(|message| message.content.as_str()).collect();
        texts.push(&prompt.reply_start);
        let mark = Mark::absent_from(&texts)?;
        let shield =
            |message: &Message| Message { role: message.role, content: self.tokenizer.shield(&message.content, mark) };
        let messages: Vec<_> = prompt.messages.iter().map(shield).collect();

        let variables = context! { messages => Serde(&messages), add_generation_prompt => true };
        let rendered = self.templates.get_template(TEMPLATE).and_then(|template| template.render(variables));
        let mut text = rendered.map_err(|e| Error::call(format!("the chat template refuses these messages: {e}")))?;
        text.push_str(&self.tokenizer.shield(&prompt.reply_start, mark));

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

/// Jinja as Python transformers sets it up.
fn environment(source: String) -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_fuel(Some(FUEL));
    environment.add_function("raise_exception", |message: String| -> Result<String, _> {
        Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    environment.add_template_owned(TEMPLATE, source)?;
    Ok(environment)
}

#[cfg(test)]
mod tests;
