//! Reads a simulator's reply as one line of a scene, and finds the flaws that make it sample again.
//! No check asks whether a line is good evidence of the motive.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::episode::{Line, Memory};
use super::prompts;
use super::scenario::{Person, Stage};
use crate::llm::{Finish, Generation};

/// A line repeats when more than this share of its word triples has been said before.
const REPEATED_SHARE: f64 = 0.6;

/// What a model says when it steps out of the story, or reads out its directions.
const OUT_OF_ROLE: [&str; 4] = ["as an ai", "language model", "never say aloud", "in brackets"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    /// Not an action and at least one whole sentence.
    Format,
    /// A copy of earlier lines.
    Repeat,
    /// Speaks for someone else, or not as the speaker.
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

/// `reply` continues `Name (`. The line ends at its closing quote or, if the token budget ran out
/// first, at its last whole sentence.
pub(super) fn parse(speaker: &Person, reply: &Generation) -> Result<Line, Flaw> {
    let text = reply.text.replace(['“', '”'], "\"");
    let (action, rest) = text.split_once(')').ok_or(Flaw::Format)?;
    let rest = rest.trim_start().strip_prefix(':').unwrap_or(rest).trim();
    let words = match rest.strip_prefix('"').unwrap_or(rest).split_once('"') {
        Some((words, _)) if rest.starts_with('"') => words,
        Some(_) => return Err(Flaw::Format),
        None if reply.finish == Finish::Length => whole_sentences(rest.trim_start_matches('"')),
        None => rest.trim_start_matches('"'),
    };
    let has_letters = |text: &str| text.chars().any(char::is_alphabetic);
    if !has_letters(action) || action.contains(['"', '(']) || !has_letters(words) {
        return Err(Flaw::Format);
    }
    // `"Hello," she said` leaves a comma where the sentence ends.
    let words = words.trim().strip_suffix(',').map_or_else(|| words.trim().to_owned(), |words| format!("{words}."));
    Ok(Line { speaker: speaker.name.clone(), action: action.trim().into(), words })
}

/// `text` up to the end of its last whole sentence, which may be nothing.
pub(super) fn whole_sentences(text: &str) -> &str {
    let ends_sentence = |end: &usize| {
        let (before, after) = (text[..*end].trim_end_matches(['"', '”']), &text[*end..]);
        let is_title = ["Mr.", "Mrs.", "Ms.", "Dr."].iter().any(|title| before.ends_with(title));
        let is_break = after.is_empty() || after.starts_with(char::is_whitespace);
        (before.ends_with(['.', '?', '!', '…']) && is_break && !is_title) || before.ends_with(['。', '？', '！'])
    };
    let end = text.char_indices().rev().map(|(at, character)| at + character.len_utf8()).find(ends_sentence);
    &text[..end.unwrap_or(0)]
}

pub(super) fn check(line: Line, stage: &Stage, memory: &Memory, giveaways: &[String]) -> Result<Line, Flaw> {
    let all = words(&format!("{} {}", line.action, line.words));
    if giveaways.iter().any(|giveaway| has_phrase(&all, giveaway)) {
        Err(Flaw::Confession)
    } else if breaks_role(&line, &all, stage) {
        Err(Flaw::Role)
    } else if repeats(&line, memory) {
        Err(Flaw::Repeat)
    } else {
        Ok(line)
    }
}

fn breaks_role(line: &Line, all: &[String], stage: &Stage) -> bool {
    let scripts =
        |person: &Person| [":", " ("].iter().any(|mark| line.words.contains(&format!("{}{mark}", person.name)));
    // Names keep their capitals here: Will may say "will".
    let spoken: Vec<_> = line.words.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let introduces = |before: &[&str]| before.last().is_some_and(|word| ["m", "am", "is", "s"].contains(word));
    stage.cast().any(scripts)
        || (0..spoken.len()).any(|at| spoken[at] == line.speaker && !introduces(&spoken[..at]))
        || prompts::extras(stage).iter().any(|extra| spoken.contains(extra))
        || OUT_OF_ROLE.iter().any(|phrase| has_phrase(all, phrase))
}

fn repeats(line: &Line, memory: &Memory) -> bool {
    let said: Vec<_> = memory.transcript().lines().map(|line| words(&line.words)).collect();
    let known: HashSet<_> = said.iter().flat_map(|words| words.windows(3)).collect();
    let own = words(&line.words);
    let triples = own.windows(3);
    // Anyone may say "Thank you" or "I love you" twice.
    triples.len() >= 3
        && triples.clone().filter(|triple| known.contains(triple)).count() as f64
            > REPEATED_SHARE * triples.len() as f64
}

/// In lower case, with no punctuation.
fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn has_phrase(text: &[String], phrase: &str) -> bool {
    let phrase = words(phrase);
    !phrase.is_empty() && text.windows(phrase.len()).any(|window| window == phrase)
}

#[cfg(test)]
mod tests;
