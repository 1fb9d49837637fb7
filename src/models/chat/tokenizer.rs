//! Tokenises text so that only the chat template can produce special tokens.
//!
//! Text from messages is escaped: an escape character goes inside anything that spells a special token, so that the
//! tokenizer does not recognise it. That character is removed after the real special tokens have been split off, so the
//! rest is tokenised exactly as the plain text would be.

use tokenizers::{Model, OffsetReferential, OffsetType, PreTokenizer};

use super::tokenizer_config::TokenizerConfig;
use crate::error::{Error, Result};
use crate::models::files::ModelFiles;
use crate::models::layout;
use crate::models::read::damaged_file_error;

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    special_tokens: Vec<String>,
    /// The tokens that tokenizer_config.json adds and tokenizer.json does not list as added.
    pub added_by_config: Vec<String>,
}

/// A private-use character that occurs in none of the texts it was chosen for.
#[derive(Clone, Copy)]
pub struct EscapeChar(char);

impl EscapeChar {
    pub fn absent_from(texts: &[&str]) -> Result<Self> {
        ('\u{f0000}'..'\u{f0100}')
            .find(|escape_char| !texts.iter().any(|text| text.contains(*escape_char)))
            .map(Self)
            .ok_or_else(|| Error::call("the text uses every private-use character from U+F0000 to U+F00FF"))
    }
}

impl Tokenizer {
    pub fn load(model: &ModelFiles, config: &TokenizerConfig) -> Result<Self> {
        let path = model.path(layout::TOKENIZER);
        let mut inner: tokenizers::Tokenizer = match &model.gguf {
            None => tokenizers::Tokenizer::from_file(&path).map_err(|e| damaged_file_error(&path, e))?,
            Some(gguf) => gguf.tokenizer()?.to_string().parse().map_err(|e| damaged_file_error(&gguf.path, e))?,
        };
        let mut added_by_config = Vec::new();
        for token in config.added_tokens() {
            if model.gguf.is_none() && !inner.get_added_vocabulary().get_vocab().contains_key(&token.content) {
                added_by_config.push(token.content.clone());
                inner.add_tokens([token]).map_err(|e| damaged_file_error(&model.path(layout::TOKENIZER_CONFIG), e))?;
            }
        }
        let added = inner.get_added_tokens_decoder().into_values();
        let special_tokens = added.filter(|token| token.special).map(|token| token.content).collect();
        Ok(Self { inner, special_tokens, added_by_config })
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    /// Whether the tokenizer is set to put `token` before every text.
    pub fn prepends(&self, token: u32) -> bool {
        self.inner.encode("a", true).is_ok_and(|encoding| encoding.get_ids().first() == Some(&token))
    }

    pub fn escape(&self, text: &str, escape_char: EscapeChar) -> String {
        let contained: Vec<_> = self.special_tokens.iter().filter(|special| text.contains(*special)).collect();
        let mut escaped = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            escaped.push(character);
            if contained.iter().any(|special| text[at..].starts_with(*special)) {
                escaped.push(escape_char.0);
            }
        }
        escaped
    }

    /// Tokenises escaped text. It adds no BOS or EOS token, and ignores any truncation or padding in tokenizer.json.
    pub fn encode(&self, text: &str, escape_char: EscapeChar) -> Result<Vec<u32>> {
        let encode = || -> tokenizers::Result<Vec<u32>> {
            let mut pieces = self.inner.get_added_vocabulary().extract_and_normalize(self.inner.get_normalizer(), text);
            if text.contains(escape_char.0) {
                pieces.normalize(|piece| {
                    piece.filter(|character| character != escape_char.0);
                    Ok(())
                })?;
            }
            if let Some(pre_tokenizer) = self.inner.get_pre_tokenizer() {
                pre_tokenizer.pre_tokenize(&mut pieces)?;
            }
            pieces.tokenize(|piece| self.inner.get_model().tokenize(piece.get()))?;
            let splits = pieces.get_splits(OffsetReferential::Normalized, OffsetType::None);
            Ok(splits.iter().flat_map(|(_, _, tokens)| tokens.iter().flatten()).map(|token| token.id).collect())
        };
        encode().map_err(|e| Error::call(format!("cannot tokenise the text: {e}")))
    }

    /// The tokens that `text` adds after `context`. Both must be escaped. If the two would merge into one token, the
    /// context keeps its tokens, and `text` is tokenised as in the middle of a text, with no space put before it.
    pub fn encode_after(&self, context: &str, text: &str, escape_char: EscapeChar) -> Result<Vec<u32>> {
        // Earlier text has no bearing on the tokens at the end.
        const CONTEXT_CHARS: usize = 128;
        let start = context.char_indices().rev().nth(CONTEXT_CHARS).map_or(0, |(at, _)| at);
        for context in [&context[start..], "\n", "0"] {
            let before = self.encode(context, escape_char)?;
            if let Some(added) = self.encode(&format!("{context}{text}"), escape_char)?.strip_prefix(&before[..]) {
                return Ok(added.to_vec());
            }
        }
        self.encode(text, escape_char)
    }

    /// Whether a word has different tokens alone than after `context`. That happens with SentencePiece, which puts a
    /// space before a text, and after a special token that strips the following space.
    pub fn depends_on_context(&self, context: &str) -> Result<bool> {
        let escape_char = EscapeChar::absent_from(&[context])?;
        let differs =
            |word| Ok::<_, Error>(self.encode(word, escape_char)? != self.encode_after(context, word, escape_char)?);
        Ok(differs("A")? || differs(" A")?)
    }

    /// Decodes tokens, leaving out the special ones.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, true).map_err(|e| Error::call(format!("cannot decode the reply: {e}")))
    }
}
