//! Reads a chat completion as a generation, or as the scores of labels. The model's thoughts are dropped here,
//! so nothing else ever sees them.

use serde_json::Value;

use super::labels::{self, TokenLogprob, WrittenLabel};
use super::thoughts;
use crate::error::{Error, Kind, Result};
use crate::llm::{Finish, Generation, Scores};

/// Why a response holds no reply. Each of these is worth another attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoReply {
    #[error("the reply is not JSON")]
    NotJson,
    #[error("the server aborted the reply")]
    Aborted,
    #[error("the reply is empty")]
    Empty,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum FinishReason {
    #[default]
    Stop,
    /// The reply reached its token limit.
    Length,
    ContentFilter,
}

#[derive(Debug, Clone, Default)]
pub struct Completion {
    /// The answer, without the thoughts before it.
    pub text: String,
    /// Whether the model thought, be it in the text, in a separate field, or in hidden tokens.
    pub has_thoughts: bool,
    /// What Ollama returns instead of a reply when it is asked only to render the prompt.
    pub rendered_prompt: Option<String>,
    finish: FinishReason,
    /// Each of the two counts is 0 if the server does not give it.
    prompt_tokens: usize,
    completion_tokens: usize,
    tokens: Vec<TokenLogprob>,
}

/// Parses a response as JSON. Python's servers write the logarithm of 0 as `-Infinity`, which JSON does not allow.
pub fn parse(body: &[u8]) -> Option<Value> {
    let finite = || String::from_utf8_lossy(body).replace("-Infinity", &labels::UNKNOWN_LOGPROB.to_string());
    serde_json::from_slice(body).or_else(|_| serde_json::from_str(&finite())).ok()
}

impl Completion {
    pub fn read(body: &Value) -> Result<Self, NoReply> {
        if let Some(text) = body["_debug_info"]["rendered_template"].as_str() {
            return Ok(Self { rendered_prompt: Some(text.into()), ..Self::default() });
        }
        let choice = &body["choices"][0];
        let finish = match choice["finish_reason"].as_str().unwrap_or_default() {
            "abort" | "error" => return Err(NoReply::Aborted),
            "length" | "model_length" => FinishReason::Length,
            reason if reason.starts_with("content_filter") || reason == "refusal" => FinishReason::ContentFilter,
            _ => FinishReason::Stop,
        };
        let content = content(&choice["message"]);
        let has_separate = has_separate_thoughts(&choice["message"], &body["usage"]);
        let answer = thoughts::answer_after(&content).or(has_separate.then(|| content.trim_start()));
        let count = |key| body["usage"][key].as_u64().unwrap_or(0) as usize;
        let completion = Self {
            text: thoughts::without_framing_tokens(answer.unwrap_or(&content)).into(),
            has_thoughts: answer.is_some(),
            rendered_prompt: None,
            finish,
            prompt_tokens: count("prompt_tokens"),
            completion_tokens: count("completion_tokens"),
            tokens: TokenLogprob::parse_all(&choice["logprobs"]),
        };
        let may_be_empty = completion.has_thoughts || finish != FinishReason::Stop;
        if completion.is_empty() && !may_be_empty { Err(NoReply::Empty) } else { Ok(completion) }
    }

    /// The reply of a model that spent all its tokens on thoughts that the server does not show.
    pub fn empty_at_limit() -> Self {
        Self { finish: FinishReason::Length, ..Self::default() }
    }

    pub fn is_cut_off(&self) -> bool {
        self.finish == FinishReason::Length
    }

    fn is_empty(&self) -> bool {
        self.text.is_empty() && (self.tokens.is_empty() || self.has_thoughts)
    }

    pub fn shows_thinking(&self) -> bool {
        self.has_thoughts || (self.is_cut_off() && self.is_empty())
    }

    fn check(&self) -> Result<()> {
        if self.finish == FinishReason::ContentFilter {
            Err(Error::call("the server's content filter cut the reply"))
        } else if self.is_empty() {
            Err(Error::new(Kind::MalformedReply, "the reply has no answer after its thoughts"))
        } else {
            Ok(())
        }
    }

    /// The text after `start` and before the first of `stops`. `is_continued` is true if the server continued from
    /// `start`, and false if the model was asked to write it.
    pub fn generation(self, start: &str, stops: &[String], is_continued: bool) -> Result<Generation> {
        self.check()?;
        // llama-server repeats the start that it continues, and the others do not.
        let text = match self.text.trim_start().strip_prefix(start) {
            Some(rest) if !start.is_empty() => rest,
            None if !is_continued => {
                let cause = format!("the reply does not begin with `{start}` as it was asked to: {}", self.text);
                return Err(Error::new(Kind::MalformedReply, cause));
            }
            _ => &self.text,
        };
        let stop_position = stops.iter().filter_map(|stop| text.find(stop)).min();
        Ok(Generation {
            text: text[..stop_position.unwrap_or(text.len())].into(),
            prompt_tokens: self.prompt_tokens,
            completion_tokens: self.completion_tokens,
            finish: if self.is_cut_off() && stop_position.is_none() { Finish::Length } else { Finish::Stop },
        })
    }

    /// The log-probabilities of `choices`, or else the label that the model wrote. `label_is_first` is true if the
    /// reply's first token is at the position where the local engine reads a label.
    pub fn scores(&self, start: &str, choices: &[String], label_is_first: bool) -> Result<Scores> {
        self.check()?;
        let written = WrittenLabel::find(&self.text, start, choices);
        let token = if label_is_first && !self.has_thoughts {
            self.tokens.first()
        } else {
            written.and_then(|label| label.token(&self.text, start, &self.tokens, self.has_thoughts))
        };
        let logprobs = token.and_then(|token| labels::logprobs(&token.top_logprobs, choices));
        Ok(Scores {
            written: if logprobs.is_some() { None } else { written.map(|label| label.choice) },
            logprobs: logprobs.unwrap_or_default(),
            prompt_tokens: self.prompt_tokens,
        })
    }
}

/// A message's text, which is a string or a list of typed parts.
fn content(message: &Value) -> String {
    match message["content"].as_array() {
        Some(parts) => parts.iter().filter(|part| !is_thought(part)).filter_map(|part| part["text"].as_str()).collect(),
        None => message["content"].as_str().or(message["refusal"].as_str()).unwrap_or_default().into(),
    }
}

fn is_thought(part: &Value) -> bool {
    part["type"].as_str().is_some_and(|kind| kind.contains("thinking") || kind.contains("reasoning"))
}

/// Whether the model thought outside the text: in a separate field or part, or in tokens that only the counts show.
fn has_separate_thoughts(message: &Value, usage: &Value) -> bool {
    let has_text = |field: &&str| message[*field].as_str().is_some_and(|text| !text.trim().is_empty());
    let prompt = usage["prompt_tokens"].as_u64();
    let completion = usage["completion_tokens"].as_u64();
    let total = usage["total_tokens"].as_u64();
    ["reasoning_content", "reasoning"].iter().any(has_text)
        || message["content"].as_array().is_some_and(|parts| parts.iter().any(is_thought))
        || usage["completion_tokens_details"]["reasoning_tokens"].as_u64() > Some(0)
        || prompt.zip(completion).is_some_and(|(prompt, completion)| total > Some(prompt.saturating_add(completion)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Scores a reply that is given as its tokens, each with the probabilities of its alternatives. Returns the
    /// percentages of A and B, and the written label.
    fn scores(is_first: bool, tokens: &[(&str, &[(&str, f64)])]) -> (Vec<f64>, Option<usize>) {
        let listed = |(token, p): &(&str, f64)| json!({"token": token, "logprob": p.ln().max(labels::UNKNOWN_LOGPROB)});
        let content = tokens
            .iter()
            .map(|(token, top)| json!({"token": token, "top_logprobs": top.iter().map(listed).collect::<Vec<_>>()}));
        let text: String = tokens.iter().map(|(token, _)| *token).collect();
        let body =
            json!({"choices": [{"message": {"content": text}, "logprobs": {"content": content.collect::<Vec<_>>()}}]});
        let scores = Completion::read(&body).unwrap().scores("Answer:", &[" A".into(), " B".into()], is_first).unwrap();
        (scores.logprobs.iter().map(|logprob| (logprob.exp() * 100.0).round()).collect(), scores.written)
    }

    #[test]
    fn the_parser_properties_hold_for_edited_replies() {
        let reply = r#"{"choices": [{"finish_reason": "stop", "message": {"content": "<think>So.</think>Answer: A"},
            "logprobs": {"content": [{"token": "Answer:", "top_logprobs": []},
            {"token": " A", "top_logprobs": [{"token": " A", "logprob": -0.5}, {"token": " B", "logprob": -1}]}]}}]}"#;
        crate::properties::check_text_parser(&[reply], |text| {
            parse(text.as_bytes()).and_then(|body| Completion::read(&body).ok()).is_some_and(|reply| {
                let scores = reply.scores("Answer:", &[" A".into(), " B".into()], false);
                reply.generation("Answer:", &["\n".into()], false).is_ok() | scores.is_ok()
            })
        });
    }

    #[test]
    fn labels_are_read_where_they_stand_and_as_they_are_spelled() {
        let spaced: &[_] = &[(" A", 0.5), (" B", 0.2), ("B", 0.1)];
        assert_eq!(scores(true, &[(" A", spaced)]), (vec![50.0, 20.0], None));
        assert_eq!(
            scores(false, &[("Answer", &[("A", 0.1), ("B", 0.1)]), (":", &[]), (" A", spaced)]),
            (vec![50.0, 20.0], None)
        );
        assert_eq!(
            scores(true, &[("B", &[("B", 0.6), ("A", 0.2), (" A", 0.1), (" B", 0.01)])]),
            (vec![30.0, 61.0], None)
        );
        assert_eq!(
            scores(true, &[(" He", &[(" He", 0.7), (" A", 0.1), (" B", 0.2)]), (" A", spaced)]),
            (vec![10.0, 20.0], None)
        );
    }

    #[test]
    fn an_omitted_label_leaves_no_probability_at_all() {
        let opening: &[_] = &[("A", 0.2), ("B", 0.1)];
        assert_eq!(scores(false, &[("The", opening), (" answer is", &[]), (" B", opening)]), (vec![], Some(1)));
        assert_eq!(scores(false, &[("A", opening), (" friend", &[])]), (vec![], None));
        assert_eq!(scores(true, &[(" B", &[(" B", 0.99)])]), (vec![], Some(1)));
        assert_eq!(scores(true, &[(" B", &[(" B", 0.99), (" A", 0.0)])]), (vec![], Some(1)));
        assert_eq!(scores(false, &[("Answer", &[("A", 0.1), ("B", 0.1)]), (": none", &[])]), (vec![], None));
    }

    #[test]
    fn a_label_among_the_thoughts_gives_no_probabilities() {
        let thought: &[_] = &[(" A", 0.1), (" B", 0.8)];
        let answer: &[_] = &[(" A", 0.7), (" B", 0.2)];
        let tokens = [("Answer:", &[][..]), (" B", thought), ("</think>", &[]), ("Answer:", &[]), (" A", answer)];
        assert_eq!(scores(true, &tokens), (vec![70.0, 20.0], None));

        let listed = json!([{"token": " A", "logprob": -2}, {"token": " B", "logprob": -1}]);
        let only_thoughts = json!({"content": [{"token": " A", "top_logprobs": listed}, {"token": " perhaps"}]});
        let message = json!({"reasoning": " A perhaps", "content": "A"});
        let reply = Completion::read(&json!({"choices": [{"message": message, "logprobs": only_thoughts}]})).unwrap();
        let scores = reply.scores("", &[" A".into(), " B".into()], false).unwrap();
        assert_eq!((scores.logprobs, scores.written), (vec![], Some(0)));
    }

    #[test]
    fn every_spelling_of_a_reply_gives_the_same_scores() {
        let listed = r#"{"token": "A", "logprob": -1, "top_logprobs": null}, {"token": "B", "logprob": -2}"#;
        let chat = |more| format!(r#"{{"content": [{{"token": "A", "top_logprobs": [{listed}{more}]}}]}}"#);
        let parts =
            r#"[{"type": "thinking", "thinking": [{"type": "text", "text": "B"}]}, {"type": "text", "text": "A"}]"#;
        for (content, logprobs) in [
            (r#""A""#, chat(r#", {"token": "C", "logprob": -Infinity}"#)),
            (r#""A""#, r#"{"tokens": ["A"], "top_logprobs": [{"A": -1, "B": -2}]}"#.into()),
            (parts, chat("")),
        ] {
            let body = format!(r#"{{"choices": [{{"message": {{"content": {content}}}, "logprobs": {logprobs}}}]}}"#);
            let reply = Completion::read(&parse(body.as_bytes()).unwrap()).unwrap();
            assert_eq!(reply.scores("", &["A".into(), "B".into()], false).unwrap().logprobs, [-1.0, -2.0], "{body}");
        }
    }

    #[test]
    fn a_generation_leaves_out_its_start_whether_or_not_that_is_repeated() {
        let read = |text: &str, is_continued| {
            let completion = Completion { text: text.into(), ..Completion::empty_at_limit() };
            completion.generation("Tom (", &["\n".into()], is_continued).map(|reply| (reply.text, reply.finish)).ok()
        };
        assert_eq!(read("Tom (nods)\nBo", true), Some(("nods)".into(), Finish::Stop)));
        assert_eq!(read("nods", true), Some(("nods".into(), Finish::Length)));
        assert_eq!(read("Sure! Tom (nods", false), None);
    }
}
