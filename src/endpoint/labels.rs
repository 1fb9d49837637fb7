//! Finds the label that a reply chooses, and the log-probabilities that the server listed at its position. A
//! probability that the server did not give is never filled in.

use serde_json::Value;

/// OpenAI and vLLM write this for a probability that they do not know.
pub const UNKNOWN_LOGPROB: f64 = -9999.0;

/// Words that are skipped on the way to a label, as in "The answer is A".
const WORDS_BEFORE_LABEL: [&str; 8] = ["answer", "the", "most", "likely", "correct", "is", "option", "letter"];

/// Words after which "A", "I" or "No" is still a label, and not the start of a sentence as in "A friend".
const WORDS_AFTER_LABEL: [&str; 9] = ["is", "seems", "because", "it", "he", "she", "they", "the", "there"];

/// Phrases that introduce a label later in a reply.
const ANSWER_PHRASES: [&str; 3] = ["answer:", "answer**:", "answer is"];

/// Phrases that take back the label before them.
const RETRACTIONS: [&str; 2] = ["no, wait", "wait, no"];

/// A token of a reply with the likeliest alternatives at its position, or one of those alternatives.
#[derive(Debug, Clone)]
pub struct TokenLogprob {
    token: String,
    logprob: Option<f64>,
    pub top_logprobs: Vec<TokenLogprob>,
}

impl TokenLogprob {
    /// Reads a choice's `logprobs`, in the form of chat completions or of the older text completions.
    pub fn parse_all(logprobs: &Value) -> Vec<Self> {
        let Some(tokens) = logprobs["tokens"].as_array() else { return Self::parse_list(&logprobs["content"]) };
        let listed = |(token, logprob): (&String, &Value)| Self {
            token: token.clone(),
            logprob: logprob.as_f64(),
            top_logprobs: Vec::new(),
        };
        let written = |(at, token): (usize, &Value)| Self {
            token: token.as_str().unwrap_or_default().into(),
            logprob: None,
            top_logprobs: logprobs["top_logprobs"][at].as_object().into_iter().flatten().map(listed).collect(),
        };
        tokens.iter().enumerate().map(written).collect()
    }

    fn parse_list(entries: &Value) -> Vec<Self> {
        let token = |entry: &Value| Self {
            token: entry["token"].as_str().unwrap_or_default().into(),
            logprob: entry["logprob"].as_f64(),
            top_logprobs: Self::parse_list(&entry["top_logprobs"]),
        };
        entries.as_array().into_iter().flatten().map(token).collect()
    }

    /// The token's letters and digits. A special token, such as the end of the turn, has none, because it is not in the
    /// text.
    fn alphanumerics(&self) -> String {
        let is_special = self.token.starts_with('<') && self.token.ends_with('>');
        if is_special { String::new() } else { alphanumerics(&self.token) }
    }
}

/// A label in a reply's text.
#[derive(Debug, Clone, Copy)]
pub struct WrittenLabel {
    /// The index of the choice that the label stands for.
    pub choice: usize,
    /// The byte offset of the label in the text.
    at: usize,
}

impl WrittenLabel {
    /// Finds the choice that `text` settles on: the last one that an answer phrase introduces, or else the one that
    /// follows the reply's `start`. Returns `None` if there is none, or if it is retracted.
    pub fn find(text: &str, start: &str, choices: &[String]) -> Option<Self> {
        let lower = text.to_ascii_lowercase();
        let opening = text.trim_start().strip_prefix(start).map_or(0, |rest| text.len() - rest.len());
        let announced = ANSWER_PHRASES.iter().flat_map(|words| lower.match_indices(words).map(|(at, _)| at));
        let labels = announced.chain([opening]).filter_map(|from| Self::first_from(text, from, choices));
        let last = labels.max_by_key(|label| label.at)?;
        (!RETRACTIONS.iter().any(|words| lower[last.at..].contains(words))).then_some(last)
    }

    /// The label that `text[from..]` starts with, after any of `WORDS_BEFORE_LABEL`.
    fn first_from(text: &str, from: usize, choices: &[String]) -> Option<Self> {
        let mut rest = &text[from..];
        loop {
            rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
            let (word, after) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len()));
            if !WORDS_BEFORE_LABEL.contains(&word.to_lowercase().as_str()) {
                // "A friend", "I think" and "No idea" begin sentences, and "B or C" does not choose.
                let next = after
                    .strip_prefix(' ')
                    .and_then(|next| next.split(|c: char| !c.is_alphabetic()).next())
                    .unwrap_or("");
                let continues_sentence = next.starts_with(char::is_lowercase) && !WORDS_AFTER_LABEL.contains(&next);
                let is_label = !(continues_sentence && ["A", "I", "No"].contains(&word)
                    || next == "or"
                    || after.starts_with(['\'', '’']));
                let matches = |label: &str| label == word || (word.len() > 1 && label.eq_ignore_ascii_case(word));
                let choice = choices.iter().position(|choice| is_label && matches(choice.trim()))?;
                return Some(Self { choice, at: text.len() - rest.len() });
            }
            rest = after;
        }
    }

    /// Finds the label's token, if it stands where the local engine reads a label: first, or right after the reply's
    /// `start`. A server may list the tokens of the thoughts too, so after thoughts the text is matched against the end
    /// of the list.
    pub fn token<'a>(
        self,
        text: &str,
        start: &str,
        tokens: &'a [TokenLogprob],
        follows_thoughts: bool,
    ) -> Option<&'a TokenLogprob> {
        let listed: String = tokens.iter().map(TokenLogprob::alphanumerics).collect();
        let before = alphanumerics(&text[..self.at]);
        let follows_start = !start.is_empty() && before.ends_with(&alphanumerics(start));
        if !before.is_empty() && !follows_start {
            return None;
        }
        let skipped = if follows_thoughts {
            listed.strip_suffix(&alphanumerics(text))?.len()
        } else if listed.starts_with(&before) {
            0
        } else {
            return None;
        };
        let label = text[self.at..].split(|c: char| !c.is_alphanumeric()).next()?;
        let mut position = 0;
        for token in tokens {
            if position == skipped + before.len() && trim_token(&token.token) == label {
                return Some(token);
            }
            position += token.alphanumerics().len();
        }
        None
    }
}

/// The ASCII letters and digits of `text`. A text and its tokens agree on these, however the tokenizer spells spaces
/// and other bytes.
fn alphanumerics(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).collect()
}

/// The token without the space before it, however the tokenizer spells that space.
fn trim_token(token: &str) -> &str {
    token.trim_start_matches(['▁', 'Ġ']).trim()
}

/// The log-probability of each choice among the `listed` alternatives. Returns `None` if a choice is not listed.
///
/// Each choice's exact token is used, as in the local engine. If one of those is missing, or the likeliest token is a
/// different spelling of a choice, the probabilities of all spellings of each choice are summed instead.
pub fn logprobs(listed: &[TokenLogprob], choices: &[String]) -> Option<Vec<f64>> {
    let sum_matching = |is_match: fn(&str, &str) -> bool| -> Option<Vec<f64>> {
        let total = |choice: &String| {
            let spellings =
                listed.iter().filter(|token| is_match(&token.token, choice)).filter_map(|token| token.logprob);
            spellings
                .filter(|logprob| *logprob > UNKNOWN_LOGPROB)
                .reduce(|a, b| a.max(b) + (-(a - b).abs()).exp().ln_1p())
        };
        choices.iter().map(total).collect()
    };
    let likeliest = listed
        .iter()
        .max_by(|a, b| a.logprob.unwrap_or(UNKNOWN_LOGPROB).total_cmp(&b.logprob.unwrap_or(UNKNOWN_LOGPROB)))?;
    let is_respelled =
        choices.iter().any(|choice| choice.trim() == trim_token(&likeliest.token) && *choice != likeliest.token);
    let exact = if is_respelled { None } else { sum_matching(|token, choice| token == choice) };
    exact.or_else(|| sum_matching(|token, choice| trim_token(token) == choice.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(text: &str) -> Option<usize> {
        WrittenLabel::find(text, "Answer:", &["A", "B", "No"].map(String::from)).map(|label| label.choice)
    }

    #[test]
    fn only_a_label_counts_as_written() {
        let texts =
            ["**B**", "The answer is A.", "no.", "A is likelier", "A friend would", "No idea", "B or A", "the", ""];
        assert_eq!(texts.map(written), [Some(1), Some(0), Some(2), Some(0), None, None, None, None, None]);
    }

    #[test]
    fn the_last_answer_counts_and_a_retracted_one_does_not() {
        let texts = [
            "Answer: B. No, wait. Answer: A",
            "She bought a card, so the answer is B.",
            "Answer: A. Answer B would be odd, and the answer is not B.",
            "Answer: B. No, wait, she",
        ];
        assert_eq!(texts.map(written), [Some(0), Some(1), Some(0), None]);
    }
}
