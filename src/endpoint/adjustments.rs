//! The changes that a server's refusals have asked of every request. Hosted APIs differ by model and by month in
//! the fields that they take, and name the field when they refuse one, so no list of models is kept here.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// Words by which a server says that it does not take a field at all, or not with the value that it was sent.
const UNSUPPORTED: [&str; 12] = [
    "support",
    "unknown",
    "unrecognized",
    "deprecated",
    "not allowed",
    "not permitted",
    "not enabled",
    "not available",
    "cannot both",
    "may only",
    "invalid reasoning value",
    "invalid think value",
];

/// The fields that a call can do without, each with the word that names it in a refusal. `top_p` comes before
/// `temperature`, so that it is the one to go where the two are refused together.
const OPTIONAL: [(&str, &str); 11] = [
    ("top_p", "top_p"),
    ("temperature", "temperature"),
    ("seed", "seed"),
    ("stop", "stop"),
    ("skip_special_tokens", "skip_special_tokens"),
    ("spaces_between_special_tokens", "spaces_between_special_tokens"),
    ("presence_penalty", "presence_penalty"),
    ("frequency_penalty", "frequency_penalty"),
    ("chat_template_kwargs", "chat_template"),
    ("reasoning_effort", "reasoning"),
    ("reasoning_effort", "think"),
];

/// The usual limits on `top_logprobs`, highest first.
const LOGPROB_LIMITS: [u64; 2] = [20, 5];

#[derive(Default)]
pub struct Adjustments {
    /// The server does not continue a reply.
    pub refuses_prefill: bool,
    renames_max_tokens: bool,
    max_logprobs: Option<u64>,
    omitted: BTreeSet<&'static str>,
}

impl Adjustments {
    /// Notes what the refusal of `sent` asks for, and says whether that changes the request. The user's `extra`
    /// fields are never changed.
    pub fn learn(&mut self, said: &str, sent: &Value, is_prefilled: bool, extra: &Map<String, Value>) -> bool {
        let said = said.to_lowercase();
        let mentions = |words: &[&str]| words.iter().any(|word| said.contains(word));
        let is_ours = |field: &str| sent.get(field).is_some() && !extra.contains_key(field);
        let is_unsupported = mentions(&UNSUPPORTED);
        let is_named = |word: &str| {
            let starts_word = |at: usize| !said[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
            said.match_indices(word).any(|(at, _)| starts_word(at))
        };
        if is_prefilled && mentions(&["prefill", "continue_final_message"]) {
            self.refuses_prefill = true;
        } else if is_ours("max_tokens") && is_unsupported && mentions(&["max_tokens"]) {
            self.renames_max_tokens = true;
        } else if is_ours("logprobs") && mentions(&["logprob"]) {
            let asked = sent["top_logprobs"].as_u64().filter(|_| is_ours("top_logprobs"));
            let is_about_number = !is_unsupported || mentions(&["at most", "less than", "greater than", "maximum"]);
            match LOGPROB_LIMITS.into_iter().find(|limit| is_about_number && Some(*limit) < asked) {
                Some(limit) => self.max_logprobs = Some(limit.min(self.max_logprobs.unwrap_or(limit))),
                None => self.omitted.extend(["logprobs", "top_logprobs"]),
            }
        } else {
            let refused = OPTIONAL.iter().find(|(field, word)| is_unsupported && is_ours(field) && is_named(word));
            self.omitted.extend(refused.map(|(field, _)| *field));
            return refused.is_some();
        }
        true
    }

    pub fn apply(&self, fields: &mut Map<String, Value>) {
        fields.retain(|name, _| !self.omitted.contains(name.as_str()));
        if let Some((asked, limit)) = fields.get_mut("top_logprobs").zip(self.max_logprobs) {
            *asked = limit.into();
        }
        if self.renames_max_tokens
            && let Some(limit) = fields.shift_remove("max_tokens")
        {
            fields.insert("max_completion_tokens".into(), limit);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The fields that are sent after this refusal, if it changes any.
    fn after(said: &str, extra: Value) -> Option<Value> {
        let mut sent = json!({"max_tokens": 9, "temperature": 0.5, "top_p": 0.9, "logprobs": true, "top_logprobs": 20});
        let mut adjustments = Adjustments::default();
        adjustments.learn(said, &sent, false, extra.as_object()?).then_some(())?;
        adjustments.apply(sent.as_object_mut()?);
        Some(sent)
    }

    #[test]
    fn a_limit_on_log_probabilities_lowers_their_number_and_keeps_them() {
        let sent = after("Requested sample logprobs of 20, which is greater than max allowed: 5", json!({})).unwrap();
        assert_eq!(json!([sent["logprobs"], sent["top_logprobs"]]), json!([true, 5]));
    }

    #[test]
    fn a_refusal_of_the_input_or_of_the_users_own_field_changes_nothing() {
        for said in ["'max_tokens' or 'max_completion_tokens' is too large: 9", "Flagged: his temperature rose"] {
            assert_eq!(after(said, json!({})), None, "{said}");
        }
        let deprecated = "`temperature` is deprecated for this model.";
        assert_eq!(after(deprecated, json!({})).unwrap().get("temperature"), None);
        assert_eq!(after(deprecated, json!({"temperature": 0.5})), None);
    }
}
