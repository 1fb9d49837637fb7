//! Learns from a server's refusals how to change every later request. Hosted APIs differ by model and by month in the
//! fields that they take, but they name a field when they refuse it, so no list of models is kept here.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// Words by which a server says that it does not take a field at all, or not with the value that it was sent.
const UNSUPPORTED_PHRASES: [&str; 12] = [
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
const OPTIONAL_FIELDS: [(&str, &str); 11] = [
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

/// One change to every later request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Adjustment {
    /// The model is asked to write the reply's start, instead of being given it to continue.
    NoPrefill,
    /// `max_tokens` is sent as `max_completion_tokens`.
    RenameMaxTokens,
    LimitLogprobs(u64),
    OmitLogprobs,
    OmitField(&'static str),
}

impl Adjustment {
    fn for_refusal(message: &str, sent: &Value, is_prefilled: bool, extra: &Map<String, Value>) -> Option<Self> {
        let message = message.to_lowercase();
        let mentions = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let is_ours = |field: &str| sent.get(field).is_some() && !extra.contains_key(field);
        let is_unsupported = mentions(&UNSUPPORTED_PHRASES);
        let is_named = |word: &str| {
            let starts_word = |at: usize| !message[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
            message.match_indices(word).any(|(at, _)| starts_word(at))
        };
        if is_prefilled && mentions(&["prefill", "continue_final_message"]) {
            Some(Self::NoPrefill)
        } else if is_ours("max_tokens") && is_unsupported && mentions(&["max_tokens"]) {
            Some(Self::RenameMaxTokens)
        } else if is_ours("logprobs") && mentions(&["logprob"]) {
            let asked = if is_ours("top_logprobs") { sent["top_logprobs"].as_u64() } else { None };
            let is_about_number = !is_unsupported || mentions(&["at most", "less than", "greater than", "maximum"]);
            let lower_limit = LOGPROB_LIMITS.into_iter().find(|limit| is_about_number && Some(*limit) < asked);
            Some(lower_limit.map_or(Self::OmitLogprobs, Self::LimitLogprobs))
        } else {
            let refused =
                OPTIONAL_FIELDS.iter().find(|(field, word)| is_unsupported && is_ours(field) && is_named(word));
            refused.map(|(field, _)| Self::OmitField(field))
        }
    }
}

/// The adjustments that have been learnt so far.
#[derive(Default)]
pub struct Adjustments {
    /// Whether the server refuses to continue a started reply.
    pub refuses_prefill: bool,
    renames_max_tokens: bool,
    max_logprobs: Option<u64>,
    omitted: BTreeSet<&'static str>,
}

impl Adjustments {
    /// A refusal in a batch costs a whole round, so a batch starts with the field that every model takes.
    pub fn for_batches() -> Self {
        Self { renames_max_tokens: true, ..Self::default() }
    }

    /// Records the adjustment that the refusal of the request `sent` calls for. Returns `None` if there is none, in
    /// which case sending the request again would not help. The user's `extra` fields are never changed.
    pub fn learn(
        &mut self,
        message: &str,
        sent: &Value,
        is_prefilled: bool,
        extra: &Map<String, Value>,
    ) -> Option<Adjustment> {
        let adjustment = Adjustment::for_refusal(message, sent, is_prefilled, extra)?;
        match adjustment {
            Adjustment::NoPrefill => self.refuses_prefill = true,
            Adjustment::RenameMaxTokens => self.renames_max_tokens = true,
            Adjustment::LimitLogprobs(limit) => self.max_logprobs = Some(limit.min(self.max_logprobs.unwrap_or(limit))),
            Adjustment::OmitLogprobs => self.omitted.extend(["logprobs", "top_logprobs"]),
            Adjustment::OmitField(field) => {
                self.omitted.insert(field);
            }
        }
        Some(adjustment)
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

    /// The fields that are sent after this refusal, or `None` if it changes nothing.
    fn fields_after(message: &str, extra: Value) -> Option<Value> {
        let mut sent = json!({"max_tokens": 9, "temperature": 0.5, "top_p": 0.9, "logprobs": true, "top_logprobs": 20});
        let mut adjustments = Adjustments::default();
        adjustments.learn(message, &sent, false, extra.as_object()?)?;
        adjustments.apply(sent.as_object_mut()?);
        Some(sent)
    }

    #[test]
    fn a_limit_on_log_probabilities_lowers_their_number_and_keeps_them() {
        let sent =
            fields_after("Requested sample logprobs of 20, which is greater than max allowed: 5", json!({})).unwrap();
        assert_eq!(json!([sent["logprobs"], sent["top_logprobs"]]), json!([true, 5]));
    }

    #[test]
    fn a_refusal_of_the_input_or_of_the_users_own_field_changes_nothing() {
        for message in ["'max_tokens' or 'max_completion_tokens' is too large: 9", "Flagged: his temperature rose"] {
            assert_eq!(fields_after(message, json!({})), None, "{message}");
        }
        let deprecated = "`temperature` is deprecated for this model.";
        assert_eq!(fields_after(deprecated, json!({})).unwrap().get("temperature"), None);
        assert_eq!(fields_after(deprecated, json!({"temperature": 0.5})), None);
    }
}
