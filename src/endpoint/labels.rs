//! Finds the label that a reply chooses, and the probabilities that the server listed in its place.
//! A probability that the server did not give is never filled in.

use serde_json::Value;

/// OpenAI and vLLM write this for a probability that they do not know.
pub const UNKNOWN: f64 = -9999.0;

/// Words that may stand before a label without making it something else.
const LEAD_INS: [&str; 8] = ["answer", "the", "most", "likely", "correct", "is", "option", "letter"];

const AFTER_A_LABEL: [&str; 9] = ["is", "seems", "because", "it", "he", "she", "they", "the", "there"];

/// What comes before a label that is given, or given anew, later in a reply.
const ANNOUNCEMENTS: [&str; 3] = ["answer:", "answer**:", "answer is"];

/// What takes back the label before it.
const RETRACTIONS: [&str; 2] = ["no, wait", "wait, no"];

#[derive(Debug)]
pub struct Token {
    token: String,
    logprob: Option<f64>,
    pub top_logprobs: Vec<Token>,
}

impl Token {
    /// Reads a choice's `logprobs`, in the form of chat completions or of the older text completions.
    pub fn all(logprobs: &Value) -> Vec<Self> {
        let Some(tokens) = logprobs["tokens"].as_array() else { return Self::list(&logprobs["content"]) };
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

    fn list(entries: &Value) -> Vec<Self> {
        let token = |entry: &Value| Self {
            token: entry["token"].as_str().unwrap_or_default().into(),
            logprob: entry["logprob"].as_f64(),
            top_logprobs: Self::list(&entry["top_logprobs"]),
        };
        entries.as_array().into_iter().flatten().map(token).collect()
    }

    /// A special token, such as the end of the turn, is in the list but not in the text.
    fn letters(&self) -> String {
        let is_special = self.token.starts_with('<') && self.token.ends_with('>');
        if is_special { String::new() } else { letters(&self.token) }
    }
}

/// A label in a reply's text.
#[derive(Debug, Clone, Copy)]
pub struct Written {
    pub choice: usize,
    /// The byte at which it starts.
    at: usize,
}

impl Written {
    /// The choice that `text` settles on: the last that it announces, or else the one that it opens with.
    pub fn find(text: &str, start: &str, choices: &[String]) -> Option<Self> {
        let lower = text.to_ascii_lowercase();
        let opening = text.trim_start().strip_prefix(start).map_or(0, |rest| text.len() - rest.len());
        let announced = ANNOUNCEMENTS.iter().flat_map(|words| lower.match_indices(words).map(|(at, _)| at));
        let labels = announced.chain([opening]).filter_map(|from| Self::opening(text, from, choices));
        let last = labels.max_by_key(|label| label.at)?;
        (!RETRACTIONS.iter().any(|words| lower[last.at..].contains(words))).then_some(last)
    }

    /// The choice that `text` opens with, from the byte `from` on.
    fn opening(text: &str, from: usize, choices: &[String]) -> Option<Self> {
        let mut rest = &text[from..];
        loop {
            rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
            let (word, after) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len()));
            if !LEAD_INS.contains(&word.to_lowercase().as_str()) {
                // "A friend", "I think" and "No idea" begin sentences, and "B or C" does not choose.
                let next = after
                    .strip_prefix(' ')
                    .and_then(|next| next.split(|c: char| !c.is_alphabetic()).next())
                    .unwrap_or("");
                let goes_on = next.starts_with(char::is_lowercase) && !AFTER_A_LABEL.contains(&next);
                let is_label =
                    !(goes_on && ["A", "I", "No"].contains(&word) || next == "or" || after.starts_with(['\'', '’']));
                let matches = |label: &str| label == word || (word.len() > 1 && label.eq_ignore_ascii_case(word));
                let choice = choices.iter().position(|choice| is_label && matches(choice.trim()))?;
                return Some(Self { choice, at: text.len() - rest.len() });
            }
            rest = after;
        }
    }

    /// The label's token, if it stands where one is read in process: first, or right after the reply's `start`.
    /// A server may list the tokens of the thoughts too, so after thoughts the text is matched with the list's end.
    pub fn token<'a>(self, text: &str, start: &str, tokens: &'a [Token], follows_thoughts: bool) -> Option<&'a Token> {
        let listed: String = tokens.iter().map(Token::letters).collect();
        let before = letters(&text[..self.at]);
        let follows_start = !start.is_empty() && before.ends_with(&letters(start));
        if !before.is_empty() && !follows_start {
            return None;
        }
        let skipped = match follows_thoughts {
            true => listed.strip_suffix(&letters(text))?.len(),
            false => listed.starts_with(&before).then_some(0)?,
        };
        let label = text[self.at..].split(|c: char| !c.is_alphanumeric()).next()?;
        let mut position = 0;
        tokens.iter().find(|token| {
            let is_label = position == skipped + before.len() && bare(&token.token) == label;
            position += token.letters().len();
            is_label
        })
    }
}

/// What a text and its tokens have in common, however the tokenizer spells spaces and other bytes.
fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).collect()
}

/// Without the space before it, however a tokenizer spells that.
fn bare(token: &str) -> &str {
    token.trim_start_matches(['▁', 'Ġ']).trim()
}

/// Each choice's own token, as in process; or else all spellings of each. Absent if one is not listed.
pub fn logprobs(listed: &[Token], choices: &[String]) -> Option<Vec<f64>> {
    let each = |is_match: fn(&str, &str) -> bool| -> Option<Vec<f64>> {
        let total = |choice: &String| {
            let spellings =
                listed.iter().filter(|token| is_match(&token.token, choice)).filter_map(|token| token.logprob);
            spellings.filter(|logprob| *logprob > UNKNOWN).reduce(|a, b| a.max(b) + (-(a - b).abs()).exp().ln_1p())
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

#[cfg(test)]
mod tests {
    use super::*;

    fn written(text: &str) -> Option<usize> {
        Written::find(text, "Answer:", &["A", "B", "No"].map(String::from)).map(|label| label.choice)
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
