//! A GGUF file's byte-level BPE vocabulary as a tokenizer.json. The file only names the rule that
//! splits text into words, so a name that is not known here is refused, never guessed at.

use serde_json::{Map, Value, json};

use super::{Gguf, unsupported};
use crate::error::Result;

const CONTROL: u64 = 3;
const USER_DEFINED: u64 = 4;

/// They end a turn, whichever token the file calls its end.
const TURN_ENDS: [&str; 2] = ["<|im_end|>", "<|eot_id|>"];

/// The rules differ in what makes a word, how many digits go together, and what may trail punctuation.
fn splitting(word: &str, digits: usize, trailing: &str) -> Value {
    let pattern =
        format!(r"{word}|\p{{N}}{{1,{digits}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{trailing}]*|\s*[\r\n]+|\s+(?!\S)|\s+");
    let split = json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    json!({"type": "Sequence", "pretokenizers": [split, bytes(false)]})
}

fn bytes(splits_as_gpt2: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": splits_as_gpt2})
}

impl Gguf {
    pub(in crate::models) fn tokenizer(&self) -> Result<Value> {
        let (model, rule) = (self.field("tokenizer.ggml.model"), self.field("tokenizer.ggml.pre"));
        let letters = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+";
        let (upper, lower) = (r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]");
        let cased = format!(r"[^\r\n\p{{L}}\p{{N}}]?{upper}*{lower}+|[^\r\n\p{{L}}\p{{N}}]?{upper}+{lower}*");
        let digits = json!({"type": "Digits", "individual_digits": true});
        // The second says whether a word that is in the vocabulary skips the merges.
        let (pre_tokenizer, whole_words) = match rule.as_str().filter(|_| model == "gpt2") {
            Some("gpt-2" | "olmo") => (bytes(true), false),
            Some("smollm" | "refact" | "starcoder") => {
                (json!({"type": "Sequence", "pretokenizers": [digits, bytes(true)]}), false)
            }
            Some("qwen2") => (splitting(letters, 1, ""), false),
            Some("dbrx" | "smaug-bpe") => (splitting(letters, 3, ""), false),
            Some("llama-bpe" | "llama3" | "llama-v3") => (splitting(letters, 3, ""), true),
            Some("tekken") => (splitting(&cased, 1, "/"), true),
            _ => return Err(unsupported(&self.path, format!("the tokenizer {model} with the splitting rule {rule}"))),
        };

        let (tokens, kinds) = (self.tokens(), self.field("tokenizer.ggml.token_type"));
        let added = tokens.iter().enumerate().filter(|(id, _)| kinds[id] == CONTROL || kinds[id] == USER_DEFINED).map(
            |(id, token)| {
                json!({"id": id, "content": token, "special": kinds[id] == CONTROL,
                   "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
            },
        );
        let vocab: Map<_, _> = tokens.iter().enumerate().map(|(id, token)| (token.clone(), json!(id))).collect();
        let opens_with_bos = self.field("tokenizer.ggml.add_bos_token").as_bool().unwrap_or(whole_words);
        let opening = self.named_token("bos", &tokens).filter(|_| opens_with_bos).map(|(id, token)| {
            let text = json!({"Sequence": {"id": "A", "type_id": 0}});
            json!({"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "bos", "type_id": 0}}, text], "pair": [text],
                   "special_tokens": {"bos": {"id": "bos", "ids": [id], "tokens": [token]}}})
        });
        Ok(json!({
            "version": "1.0", "added_tokens": added.collect::<Vec<_>>(),
            "normalizer": (rule == "qwen2").then(|| json!({"type": "NFC"})),
            "pre_tokenizer": pre_tokenizer, "post_processor": opening, "decoder": bytes(true),
            "model": {"type": "BPE", "vocab": vocab, "merges": self.field("tokenizer.ggml.merges"), "ignore_merges": whole_words},
        }))
    }

    /// As in a tokenizer_config.json.
    pub(in crate::models) fn tokenizer_settings(&self) -> Value {
        let tokens = self.tokens();
        let [bos, eos] = ["bos", "eos"].map(|name| self.named_token(name, &tokens).map(|(_, token)| token));
        json!({"bos_token": bos, "eos_token": eos, "chat_template": self.field("tokenizer.chat_template")})
    }

    pub(super) fn end_tokens(&self) -> Vec<usize> {
        let tokens = self.tokens();
        let named = ["eos", "eot", "eom"].map(|name| self.named_token(name, &tokens).map(|(id, _)| id));
        named.into_iter().chain(TURN_ENDS.map(|end| tokens.iter().position(|token| token == end))).flatten().collect()
    }

    fn tokens(&self) -> Vec<String> {
        serde_json::from_value(self.field("tokenizer.ggml.tokens")).unwrap_or_default()
    }

    fn named_token<'a>(&self, name: &str, tokens: &'a [String]) -> Option<(usize, &'a String)> {
        let id = self.field(&format!("tokenizer.ggml.{name}_token_id")).as_u64()? as usize;
        Some((id, tokens.get(id)?))
    }
}
