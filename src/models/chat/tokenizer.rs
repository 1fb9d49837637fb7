//! Text to tokens, where only the chat template may produce special tokens.
//!
//! Text from messages is *shielded*: a mark goes inside anything that spells a special token, so
//! the tokenizer does not recognise it. The mark is removed once the real special tokens have been
//! split off, so the rest is tokenised exactly as the plain text would be.

use tokenizers::{Model, OffsetReferential, OffsetType, PreTokenizer};

use super::tokenizer_config::TokenizerConfig;
use crate::error::{Error, Result};
use crate::models::files::ModelFiles;
use crate::models::layout;
use crate::models::read::damaged;

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    specials: Vec<String>,
    /// Tokens that tokenizer.json does not list as added, and the tokenizer's config does.
    pub added_by_config: Vec<String>,
}

/// A private-use character that occurs in none of the texts it was chosen for.
#[derive(Clone, Copy)]
pub struct Mark(char);

impl Mark {
    pub fn absent_from(texts: &[&str]) -> Result<Self> {
        ('\u{f0000}'..'\u{f0100}')
            .find(|mark| !texts.iter().any(|text| text.contains(*mark)))
            .map(Self)
            .ok_or_else(|| Error::call("the text uses every private-use character from U+F0000 to U+F00FF"))
    }
}

impl Tokenizer {
    pub fn load(model: &ModelFiles, config: &TokenizerConfig) -> Result<Self> {
        let path = model.path(layout::TOKENIZER);
        let mut inner: tokenizers::Tokenizer = match &model.gguf {
            None => tokenizers::Tokenizer::from_file(&path).map_err(|e| damaged(&path, e))?,
            Some(gguf) => gguf.tokenizer()?.to_string().parse().map_err(|e| damaged(&gguf.path, e))?,
        };
        let mut added_by_config = Vec::new();
        for token in config.added_tokens() {
            if model.gguf.is_none() && !inner.get_added_vocabulary().get_vocab().contains_key(&token.content) {
                added_by_config.push(token.content.clone());
                inner.add_tokens([token]).map_err(|e| damaged(&model.path(layout::TOKENIZER_CONFIG), e))?;
            }
        }
        let added = inner.get_added_tokens_decoder().into_values();
        let specials = added.filter(|token| token.special).map(|token| token.content).collect();
        Ok(Self { inner, specials, added_by_config })
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    /// Whether the tokenizer is set to open every text with `token`.
    pub fn opens_with(&self, token: u32) -> bool {
        self.inner.encode("a", true).is_ok_and(|encoding| encoding.get_ids().first() == Some(&token))
    }

    pub fn shield(&self, text: &str, mark: Mark) -> String {
        let spelled: Vec<_> = self.specials.iter().filter(|special| text.contains(*special)).collect();
        let mut shielded = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            shielded.push(character);
            if spelled.iter().any(|special| text[at..].starts_with(*special)) {
                shielded.push(mark.0);
            }
        }
        shielded
    }

    /// Adds no token of its own, and ignores any truncation or padding in tokenizer.json.
    pub fn encode(&self, text: &str, mark: Mark) -> Result<Vec<u32>> {
        let encode = || -> tokenizers::Result<Vec<u32>> {
            let mut pieces = self.inner.get_added_vocabulary().extract_and_normalize(self.inner.get_normalizer(), text);
            if text.contains(mark.0) {
                pieces.normalize(|piece| {
                    piece.filter(|character| character != mark.0);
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

    /// The tokens that `text` adds after `context`, both shielded. Where the two would merge into one token, the
    /// context keeps its tokens, and `text` is tokenised as it is in mid-text: with no space put before it.
    pub fn encode_after(&self, context: &str, text: &str, mark: Mark) -> Result<Vec<u32>> {
        // Earlier text has no bearing on the tokens at the end.
        const CONTEXT_CHARS: usize = 128;
        let start = context.char_indices().rev().nth(CONTEXT_CHARS).map_or(0, |(at, _)| at);
        for context in [&context[start..], "\n", "0"] {
            let before = self.encode(context, mark)?;
            if let Some(added) = self.encode(&format!("{context}{text}"), mark)?.strip_prefix(&before[..]) {
                return Ok(added.to_vec());
            }
        }
        self.encode(text, mark)
    }

    /// Whether a word has other tokens on its own than after `context`. That is so with SentencePiece, which puts a
    /// space before a text, and after a special token that swallows the space behind it.
    pub fn depends_on_context(&self, context: &str) -> Result<bool> {
        let mark = Mark::absent_from(&[context])?;
        let differs = |word| Ok::<_, Error>(self.encode(word, mark)? != self.encode_after(context, word, mark)?);
        Ok(differs("A")? || differs(" A")?)
    }

    /// Special tokens are left out.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, true).map_err(|e| Error::call(format!("cannot decode the reply: {e}")))
    }
}
