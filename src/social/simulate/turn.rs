//! Parses a simulator's reply as one line of a scene, and finds the flaws for which it is resampled.
//! No check asks whether a line is good evidence of the motive, as that would select for easy episodes.

#[cfg(test)]
mod tests;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::llm::{Finish, Generation, sentences};
use crate::scenario::wording::{contains_ngram, contains_phrase, lowercase_words, words};
use crate::scenario::{Person, Premise, Secret};
use crate::social::episode::{Line, Memory};

/// A sentence is a repeat if more than this share of its word trigrams has been said before.
const MAX_REPEATED_SHARE: f64 = 0.6;

/// A sentence with fewer words is never a repeat, since anyone may say "I love you" twice.
const MIN_REPEAT_WORDS: usize = 5;

/// A model says these when it steps out of the story, or reads out its directions.
const OUT_OF_ROLE_PHRASES: [&str; 4] = ["as an ai", "language model", "in brackets", "new scene"];

/// A line that has this many of the background's words in a row quotes it. Fewer may just name a fact of the story.
const QUOTED_WORDS: usize = 5;

/// A reason to resample a turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    /// The reply is not an action followed by at least one complete sentence.
    Format,
    /// The line is mostly a copy of earlier sentences.
    Repeat,
    /// The line speaks for someone else, or is not in the speaker's voice.
    Role,
    /// The target states the motive.
    Confession,
}

impl Flaw {
    pub const ALL: [Self; 4] = [Self::Format, Self::Repeat, Self::Role, Self::Confession];

    pub fn name(self) -> &'static str {
        match self {
            Self::Format => "format",
            Self::Repeat => "repeat",
            Self::Role => "role",
            Self::Confession => "confession",
        }
    }
}

/// Parses a reply of the form `action): "words"`, which continues the prefilled `Name (`. The line ends at its closing
/// quote, or at its last complete sentence if the tokens ran out first.
pub fn parse(speaker: &Person, reply: &Generation) -> Result<Line, Flaw> {
    let text = reply.text.replace(['“', '”'], "\"");
    let (action, rest) = text.split_once(')').ok_or(Flaw::Format)?;
    let rest = without_listener(rest).trim_start_matches([':', ',', ' ']).trim();
    let words = match rest.strip_prefix('"').unwrap_or(rest).split_once('"') {
        Some((words, _)) if rest.starts_with('"') => words,
        Some(_) => return Err(Flaw::Format),
        None if reply.finish == Finish::Length => sentences::trim_unfinished(rest.trim_start_matches('"')),
        None => rest.trim_start_matches('"'),
    };
    let has_letters = |text: &str| text.chars().any(char::is_alphabetic);
    if !has_letters(action) || action.contains(['"', '(']) || !has_letters(words) {
        return Err(Flaw::Format);
    }
    // A reply such as `"Hello," she said` leaves a comma where the sentence ends.
    let words = words.trim().strip_suffix(',').map_or_else(|| words.trim().to_owned(), |words| format!("{words}."));
    Ok(Line { speaker: speaker.name.clone(), action: action.trim().into(), words })
}

/// Skips words such as `says to Maya,` between the action and the opening quote.
fn without_listener(rest: &str) -> &str {
    let Some(quote) = rest.find('"') else { return rest };
    match Vec::from_iter(words(&rest[..quote]))[..] {
        ["says"] | ["to", _] | ["says", "to", _] => &rest[quote..],
        _ => rest,
    }
}

/// Removes the line's repeated sentences, and returns the rest if it has no flaw.
pub fn check(
    mut line: Line,
    premise: &Premise,
    memory: &Memory,
    secret: Option<&Secret>,
    cue: Option<&str>,
) -> Result<Line, Flaw> {
    line.words = without_repeats(&line.words, memory).ok_or(Flaw::Repeat)?;
    let action_and_words = format!("{} {}", line.action, line.words);
    if secret.is_some_and(|secret| confesses(&action_and_words, secret, cue)) {
        Err(Flaw::Confession)
    } else if breaks_role(&line, &action_and_words, premise) {
        Err(Flaw::Role)
    } else {
        Ok(line)
    }
}

/// Removes the sentences that have been said before. Returns `None` if they were more than half of the text.
fn without_repeats(text: &str, memory: &Memory) -> Option<String> {
    let mut said: Vec<_> = memory.transcript().lines().map(|line| lowercase_words(&line.words)).collect();
    let mut kept = String::new();
    for (start, end) in [0].into_iter().chain(sentences::ends(text)).chain([text.len()]).tuple_windows() {
        let sentence = &text[start..end];
        let words = lowercase_words(sentence);
        let trigram_count = words.windows(3).len();
        let repeated = words.windows(3).filter(|trigram| said.iter().any(|old| contains_ngram(old, trigram))).count();
        if words.len() < MIN_REPEAT_WORDS || repeated as f64 <= MAX_REPEATED_SHARE * trigram_count as f64 {
            kept.push_str(sentence);
        }
        said.push(words);
    }
    (2 * kept.len() >= text.len()).then(|| kept.trim().into())
}

/// Whether `text` contains a giveaway, or quotes a part of the secret that the cue does not ask for.
fn confesses(text: &str, secret: &Secret, cue: Option<&str>) -> bool {
    let text_words = lowercase_words(text);
    let cue_words = lowercase_words(cue.unwrap_or_default());
    let says_giveaway = secret.giveaways.iter().any(|giveaway| contains_phrase(text, giveaway));
    let is_quoted = |secret_text: &String| {
        lowercase_words(secret_text)
            .windows(QUOTED_WORDS)
            .any(|ngram| contains_ngram(&text_words, ngram) && !contains_ngram(&cue_words, ngram))
    };
    says_giveaway || is_quoted(&secret.background) || secret.wants.iter().any(is_quoted)
}

fn breaks_role(line: &Line, action_and_words: &str, premise: &Premise) -> bool {
    let starts_another_turn = premise
        .cast()
        .any(|person| [":", " ("].iter().any(|mark| line.words.contains(&format!("{}{mark}", person.name))));

    // Speakers may say their own name only to introduce themselves, as in "I'm Ben" or "It's Ben", or in something that
    // they quote. Case matters here, so that Will may say "will".
    let before_quotation = line.words.split(" '").next().unwrap_or_default();
    let spoken: Vec<_> = words(before_quotation).collect();
    let is_introduction = |at: usize| at > 0 && ["m", "am", "is", "s"].contains(&spoken[at - 1]);
    let addresses_self = (0..spoken.len()).any(|at| spoken[at] == line.speaker && !is_introduction(at));

    starts_another_turn
        || addresses_self
        || OUT_OF_ROLE_PHRASES.iter().any(|phrase| contains_phrase(action_and_words, phrase))
}
