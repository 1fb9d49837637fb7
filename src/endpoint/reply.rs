//! Reads a chat completion as a generation, or as the scores of labels. A probability that the server
//! did not give is never filled in.

use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::llm::{Finish, Generation, Scores};
use crate::models::Dialect;

/// OpenAI and vLLM write this for a probability that they do not know.
const UNKNOWN: f64 = -9999.0;

pub const EMPTY: &str = "the reply is empty";

/// Words that may stand before a label without making it something else.
const LEAD_INS: [&str; 8] = ["answer", "the", "most", "likely", "correct", "is", "option", "letter"];

const AFTER_A_LABEL: [&str; 9] = ["is", "seems", "because", "it", "he", "she", "they", "the", "there"];

#[derive(Debug)]
pub struct Completion {
    text: String,
    finish: String,
    /// Of the prompt and of the reply; 0 where the server does not say.
    counts: [usize; 2],
    tokens: Vec<Token>,
}

#[derive(Debug, Deserialize)]
struct Token {
    token: String,
    logprob: Option<f64>,
    #[serde(default)]
    top_logprobs: Vec<Token>,
}

impl Completion {
    /// Fails for a body that holds no reply, which is worth another attempt.
    pub fn parse(body: &[u8]) -> Result<Self, &'static str> {
        let body: Value = serde_json::from_slice(body).map_err(|_| "the reply is not JSON")?;
        let choice = &body["choices"][0];
        let completion = Self {
            text: choice["message"]["content"]
                .as_str()
                .or(choice["message"]["refusal"].as_str())
                .unwrap_or_default()
                .into(),
            finish: choice["finish_reason"].as_str().unwrap_or_default().into(),
            counts: ["prompt_tokens", "completion_tokens"].map(|key| body["usage"][key].as_u64().unwrap_or(0) as usize),
            tokens: Vec::deserialize(&choice["logprobs"]["content"]).unwrap_or_default(),
        };
        match completion.finish.as_str() {
            "abort" | "error" => Err("the server gave up on the reply"),
            _ if !completion.text.is_empty() || !completion.tokens.is_empty() => Ok(completion),
            "length" => {
                Err("the reply is empty at its token limit; a model that thinks needs `thinking` in models.toml")
            }
            "content_filter" => Ok(completion),
            _ => Err(EMPTY),
        }
    }

    fn check_filter(&self) -> Result<()> {
        if self.finish == "content_filter" {
            Err(Error::call("the server's content filter cut the reply"))
        } else {
            Ok(())
        }
    }

    pub fn generation(self, start: &str, stops: &[String], server: Dialect) -> Result<Generation> {
        self.check_filter()?;
        // llama-server repeats the start that it continues, and the others do not.
        let text = match self.text.trim_start().strip_prefix(start) {
            Some(rest) if !start.is_empty() => rest,
            None if server == Dialect::Openai => {
                let cause = format!("the reply does not begin with `{start}` as it was asked to: {}", self.text);
                return Err(Error { is_garbled: true, ..Error::call(cause) });
            }
            _ => &self.text,
        };
        let stopped = stops.iter().filter_map(|stop| text.find(stop)).min();
        Ok(Generation {
            text: text[..stopped.unwrap_or(text.len())].into(),
            prompt_tokens: self.counts[0],
            completion_tokens: self.counts[1],
            finish: if self.finish == "length" && stopped.is_none() { Finish::Length } else { Finish::Stop },
        })
    }

    /// `label_is_first` holds where the reply's first token is the one that is read in process.
    pub fn scores(&self, start: &str, choices: &[String], label_is_first: bool) -> Result<Scores> {
        self.check_filter()?;
        let token = if label_is_first { self.tokens.first() } else { self.written_label(start, choices) };
        let logprobs = token.and_then(|token| logprobs(&token.top_logprobs, choices));
        let written = written(self.text.trim_start().strip_prefix(start).unwrap_or(&self.text), choices);
        Ok(Scores {
            written: written.filter(|_| logprobs.is_none()),
            logprobs: logprobs.unwrap_or_default(),
            prompt_tokens: self.counts[0],
        })
    }

    /// A label that the model wrote first, or right after writing the reply's start.
    fn written_label(&self, start: &str, choices: &[String]) -> Option<&Token> {
        let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
        // The "A" of "A friend" is no label.
        written(&self.text, choices)?;
        let (start, mut before) = (letters(start), String::new());
        for token in &self.tokens {
            if (before.is_empty() || before == start)
                && choices.iter().any(|choice| choice.trim() == bare(&token.token))
            {
                return Some(token);
            }
            before += &letters(&token.token);
        }
        None
    }
}

/// Without the space before it, however a tokenizer spells that.
fn bare(token: &str) -> &str {
    token.trim_start_matches(['▁', 'Ġ']).trim()
}

/// Each choice's own token, as in process; or else all spellings of each. Absent if one is not listed.
fn logprobs(listed: &[Token], choices: &[String]) -> Option<Vec<f64>> {
    let each = |is_match: fn(&str, &str) -> bool| -> Option<Vec<f64>> {
        let total = |choice: &String| {
            let own = listed.iter().filter(|token| is_match(&token.token, choice)).filter_map(|token| token.logprob);
            own.filter(|logprob| *logprob > UNKNOWN).reduce(|a, b| a.max(b) + (-(a - b).abs()).exp().ln_1p())
        };
        choices.iter().map(total).collect()
    };
    let likeliest =
        listed.iter().max_by(|a, b| a.logprob.unwrap_or(UNKNOWN).total_cmp(&b.logprob.unwrap_or(UNKNOWN)))?;
    let is_respelled =
        choices.iter().any(|choice| choice.trim() == bare(&likeliest.token) && *choice != likeliest.token);
    each(|token, choice| token == choice)
        .filter(|_| !is_respelled)
        .or_else(|| each(|token, choice| bare(token) == choice.trim()))
}

/// The choice that `text` opens with.
fn written(text: &str, choices: &[String]) -> Option<usize> {
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
        let (word, after) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len()));
        if !LEAD_INS.contains(&word.to_lowercase().as_str()) {
            // "A friend", "I think" and "No idea" begin sentences, and "B or C" does not choose.
            let next =
                after.strip_prefix(' ').and_then(|next| next.split(|c: char| !c.is_alphabetic()).next()).unwrap_or("");
            let goes_on = next.starts_with(char::is_lowercase) && !AFTER_A_LABEL.contains(&next);
            let is_label =
                !(goes_on && ["A", "I", "No"].contains(&word) || next == "or" || after.starts_with(['\'', '’']));
            let matches = |label: &str| label == word || (word.len() > 1 && label.eq_ignore_ascii_case(word));
            return choices.iter().position(|choice| is_label && matches(choice.trim()));
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each written token, with its alternatives' probabilities.
    fn scores(is_first: bool, tokens: &[(&str, &[(&str, f64)])]) -> (Vec<f64>, Option<usize>) {
        let listed = |(token, p): &(&str, f64)| json!({"token": token, "logprob": p.ln().max(UNKNOWN)});
        let content = tokens
            .iter()
            .map(|(token, top)| json!({"token": token, "top_logprobs": top.iter().map(listed).collect::<Vec<_>>()}));
        let text: String = tokens.iter().map(|(token, _)| *token).collect();
        let body =
            json!({"choices": [{"message": {"content": text}, "logprobs": {"content": content.collect::<Vec<_>>()}}]});
        let scores = Completion::parse(body.to_string().as_bytes())
            .unwrap()
            .scores("Answer:", &[" A".into(), " B".into()], is_first)
            .unwrap();
        (scores.logprobs.iter().map(|logprob| (logprob.exp() * 100.0).round()).collect(), scores.written)
    }

    #[test]
    fn no_mangled_reply_is_a_panic() {
        let reply = r#"{"choices": [{"finish_reason": "stop", "message": {"content": "<think>So.</think>Answer: A"},
            "logprobs": {"content": [{"token": "Answer:", "top_logprobs": []},
            {"token": " A", "top_logprobs": [{"token": " A", "logprob": -0.5}, {"token": " B", "logprob": -1}]}]}}]}"#;
        crate::fuzz::text(&[reply], |text| {
            Completion::parse(text.as_bytes()).is_ok_and(|reply| {
                let scores = reply.scores("Answer:", &[" A".into(), " B".into()], false);
                reply.generation("Answer:", &["\n".into()], Dialect::Openai).is_ok() | scores.is_ok()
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
    fn only_a_label_counts_as_written() {
        let choices = ["A", "B", "No"].map(String::from);
        let texts =
            ["**B**", "The answer is A.", "no.", "A is likelier", "A friend would", "No idea", "B or A", "the", ""];
        assert_eq!(
            texts.map(|text| written(text, &choices)),
            [Some(1), Some(0), Some(2), Some(0), None, None, None, None, None]
        );
    }

    #[test]
    fn a_generation_leaves_out_its_start_whether_or_not_that_is_repeated() {
        let read = |text: &str, server| {
            let completion =
                Completion { text: text.into(), finish: "length".into(), counts: [0; 2], tokens: Vec::new() };
            completion.generation("Tom (", &["\n".into()], server).map(|reply| (reply.text, reply.finish)).ok()
        };
        assert_eq!(read("Tom (nods)\nBo", Dialect::LlamaServer), Some(("nods)".into(), Finish::Stop)));
        assert_eq!(read("nods", Dialect::Vllm), Some(("nods".into(), Finish::Length)));
        assert_eq!(read("Sure! Tom (nods", Dialect::Openai), None);
    }
}
