//! Translates a GGUF file's byte-level BPE vocabulary into a tokenizer.json. The file gives only the name of its
//! pre-tokenizer, so an unknown name is refused and never guessed at.

use serde_json::{Map, Value, json};

use super::{Gguf, unsupported};
use crate::error::Result;

/// The values of `tokenizer.ggml.token_type` that mark an added token.
const CONTROL: u64 = 3;
const USER_DEFINED: u64 = 4;

/// These tokens end a turn, whichever token the file names as its EOS.
const END_OF_TURN_TOKENS: [&str; 2] = ["<|im_end|>", "<|eot_id|>"];

/// A pre-tokenizer that splits by a regular expression. The families differ in what makes a `word`, in how many
/// `digits` go together, and in the `trailing` characters that may follow punctuation.
fn regex_pre_tokenizer(word: &str, digits: usize, trailing: &str) -> Value {
    let pattern =
        format!(r"{word}|\p{{N}}{{1,{digits}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{trailing}]*|\s*[\r\n]+|\s+(?!\S)|\s+");
    let split = json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    json!({"type": "Sequence", "pretokenizers": [split, byte_level(false)]})
}

fn byte_level(use_gpt2_regex: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": use_gpt2_regex})
}

impl Gguf {
    pub(in crate::models) fn tokenizer(&self) -> Result<Value> {
        let model = self.field("tokenizer.ggml.model");
        let rule = self.field("tokenizer.ggml.pre");
        let letters = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+";
        let upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
        let lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";
        let cased = format!(r"[^\r\n\p{{L}}\p{{N}}]?{upper}*{lower}+|[^\r\n\p{{L}}\p{{N}}]?{upper}+{lower}*");
        let digits = json!({"type": "Digits", "individual_digits": true});
        let unknown_tokenizer =
            || unsupported(&self.path, format!("the tokenizer {model} with the splitting rule {rule}"));
        // With `ignore_merges`, a word that is in the vocabulary becomes that token without any merges.
        let (pre_tokenizer, ignore_merges) = match rule.as_str() {
            _ if model != "gpt2" => return Err(unknown_tokenizer()),
            Some("gpt-2" | "olmo") => (byte_level(true), false),
            Some("smollm" | "refact" | "starcoder") => {
                (json!({"type": "Sequence", "pretokenizers": [digits, byte_level(true)]}), false)
            }
            Some("qwen2") => (regex_pre_tokenizer(letters, 1, ""), false),
            Some("dbrx" | "smaug-bpe") => (regex_pre_tokenizer(letters, 3, ""), false),
            Some("llama-bpe" | "llama3" | "llama-v3") => (regex_pre_tokenizer(letters, 3, ""), true),
            Some("tekken") => (regex_pre_tokenizer(&cased, 1, "/"), true),
            _ => return Err(unknown_tokenizer()),
        };

        let tokens = self.tokens();
        let token_types = self.field("tokenizer.ggml.token_type");
        let added = tokens
            .iter()
            .enumerate()
            .filter(|(id, _)| token_types[id] == CONTROL || token_types[id] == USER_DEFINED)
            .map(|(id, token)| {
                json!({"id": id, "content": token, "special": token_types[id] == CONTROL,
                   "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
            });
        let vocab: Map<_, _> = tokens.iter().enumerate().map(|(id, token)| (token.clone(), json!(id))).collect();
        let adds_bos = self.field("tokenizer.ggml.add_bos_token").as_bool().unwrap_or(ignore_merges);
        let bos = if adds_bos { self.named_token("bos", &tokens) } else { None };
        let post_processor = bos.map(|(id, token)| {
            let text = json!({"Sequence": {"id": "A", "type_id": 0}});
            json!({"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "bos", "type_id": 0}}, text], "pair": [text],
                   "special_tokens": {"bos": {"id": "bos", "ids": [id], "tokens": [token]}}})
        });
        Ok(json!({
            "version": "1.0", "added_tokens": added.collect::<Vec<_>>(),
            "normalizer": (rule == "qwen2").then(|| json!({"type": "NFC"})),
            "pre_tokenizer": pre_tokenizer, "post_processor": post_processor, "decoder": byte_level(true),
            "model": {"type": "BPE", "vocab": vocab, "merges": self.field("tokenizer.ggml.merges"), "ignore_merges": ignore_merges},
        }))
    }

    /// The special tokens and the chat template, as a tokenizer_config.json would hold them.
    pub(in crate::models) fn tokenizer_settings(&self) -> Value {
        let tokens = self.tokens();
        let text_of = |name| self.named_token(name, &tokens).map(|(_, token)| token);
        let template = self.field("tokenizer.chat_template");
        json!({"bos_token": text_of("bos"), "eos_token": text_of("eos"), "chat_template": template})
    }

    pub(super) fn end_tokens(&self) -> Vec<usize> {
        let tokens = self.tokens();
        let named = ["eos", "eot", "eom"].map(|name| self.named_token(name, &tokens).map(|(id, _)| id));
        named
            .into_iter()
            .chain(END_OF_TURN_TOKENS.map(|end| tokens.iter().position(|token| token == end)))
            .flatten()
            .collect()
    }

    fn tokens(&self) -> Vec<String> {
        serde_json::from_value(self.field("tokenizer.ggml.tokens")).unwrap_or_default()
    }

    /// The id and the text of the special token `name`, such as `bos`.
    fn named_token<'a>(&self, name: &str, tokens: &'a [String]) -> Option<(usize, &'a String)> {
        let id = self.field(&format!("tokenizer.ggml.{name}_token_id")).as_u64()? as usize;
        Some((id, tokens.get(id)?))
    }
}
