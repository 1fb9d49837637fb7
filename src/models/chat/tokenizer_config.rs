//! Reads a model's special tokens and chat template from the files around tokenizer.json, with the precedence that
//! transformers gives them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::error::{Error, Result};
use crate::models::files::ModelFiles;
use crate::models::layout;
use crate::models::read::{read_json, refuse_lfs_pointer};

/// Special tokens by the names that a template knows them by, such as `bos_token`.
pub type NamedTokens = BTreeMap<String, String>;

pub struct TokenizerConfig {
    settings: Value,
    pub named_tokens: NamedTokens,
}

/// The text of a token, which is given as a string or as an object with a "content" field.
fn token_text(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

impl TokenizerConfig {
    pub fn read(model: &ModelFiles) -> Result<Self> {
        let settings: Value = match &model.gguf {
            None => read_json(&model.path(layout::TOKENIZER_CONFIG))?,
            Some(gguf) => gguf.tokenizer_settings(),
        };
        // Only a folder in the older layout takes names from special_tokens_map.json, and there they take precedence.
        let map_path = model.path(layout::SPECIAL_TOKENS_MAP);
        let reads_map = settings.get("added_tokens_decoder").is_none() && map_path.is_file();
        let map = if reads_map { read_json(&map_path)? } else { Value::Null };
        let sources = [&settings, &settings["extra_special_tokens"], &map, &map["extra_special_tokens"]];
        let named_tokens = sources
            .into_iter()
            .filter_map(Value::as_object)
            .flatten()
            .filter(|(name, _)| name.ends_with("_token"))
            .filter_map(|(name, token)| Some((name.clone(), token_text(token)?.to_owned())))
            .collect();
        Ok(Self { settings, named_tokens })
    }

    /// The BOS, EOS, padding and unknown tokens, as tokenizer_config.json alone names them.
    pub fn basic_tokens(&self) -> NamedTokens {
        let named = |name: &str| Some((name.to_owned(), token_text(&self.settings[name])?.to_owned()));
        ["bos_token", "eos_token", "pad_token", "unk_token"].into_iter().filter_map(named).collect()
    }

    /// The tokens that transformers adds to a tokenizer that lacks them, in the order in which it adds them.
    pub fn added_tokens(&self) -> Vec<tokenizers::AddedToken> {
        let listed = self.settings["added_tokens_decoder"].as_object().into_iter().flatten();
        let by_id: BTreeMap<u32, _> = listed
            .filter_map(|(id, token)| Some((id.parse().ok()?, serde_json::from_value(token.clone()).ok()?)))
            .collect();
        let unnamed = ["additional_special_tokens", "extra_special_tokens"]
            .into_iter()
            .filter_map(|key| self.settings[key].as_array())
            .flatten()
            .filter_map(token_text);
        let special = self.named_tokens.values().map(String::as_str).chain(unnamed).filter(|text| !text.is_empty());
        by_id.into_values().chain(special.map(|text| tokenizers::AddedToken::from(text, true))).collect()
    }

    pub fn template_source(&self, model: &ModelFiles) -> Result<String> {
        let file = model.path(layout::CHAT_TEMPLATE);
        if file.exists() {
            refuse_lfs_pointer(&file)?;
            return std::fs::read_to_string(&file).map_err(|e| Error::in_file(&file, e));
        }
        let source = match &self.settings["chat_template"] {
            Value::Array(named) => {
                named.iter().find(|entry| entry["name"] == "default").and_then(|entry| entry["template"].as_str())
            }
            Value::Object(named) => named.get("default").and_then(Value::as_str),
            single => single.as_str(),
        };
        source.map(String::from).ok_or_else(|| {
            Error::in_file(&model.folder, "the model has no chat template")
                .help("use its instruction-tuned version, or put a chat_template.jinja in its folder")
        })
    }
}
