//! Reads a simulator's reply as one line of a scene, and finds the flaws that make it sample again.
//! No check asks whether a line is good evidence of the motive.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::llm::{Finish, Generation, sentences};
use crate::scenario::{Person, Premise, Secret};
use crate::social::episode::{Line, Memory};
use crate::social::prompts::{self, Part};

/// A sentence is an echo when more than this share of its word triples has been said before.
const ECHO_SHARE: f64 = 0.6;

/// Shorter sentences are never echoes: anyone may say "I love you" twice.
const ECHO_WORDS: usize = 5;

/// What a model says when it steps out of the story, or reads out its directions.
const OUT_OF_ROLE: [&str; 4] = ["as an ai", "language model", "never say aloud", "in brackets"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    /// Not an action and at least one whole sentence.
    Format,
    /// Mostly a copy of earlier sentences.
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
pub fn parse(speaker: &Person, reply: &Generation) -> Result<Line, Flaw> {
    let text = reply.text.replace(['“', '”'], "\"");
    let (action, rest) = text.split_once(')').ok_or(Flaw::Format)?;
    let rest = rest.trim_start().strip_prefix(':').unwrap_or(rest).trim();
    let words = match rest.strip_prefix('"').unwrap_or(rest).split_once('"') {
        Some((words, _)) if rest.starts_with('"') => words,
        Some(_) => return Err(Flaw::Format),
        None if reply.finish == Finish::Length => sentences::whole(rest.trim_start_matches('"')),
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

/// The line without its echoes of earlier sentences, if the rest has no flaw.
pub fn check(mut line: Line, premise: &Premise, memory: &Memory, part: &Part) -> Result<Line, Flaw> {
    line.words = without_echoes(&line.words, memory).ok_or(Flaw::Repeat)?;
    let all = words(&format!("{} {}", line.action, line.words));
    if part.secret.is_some_and(|secret| confesses(&all, secret, part.cue, premise)) {
        Err(Flaw::Confession)
    } else if breaks_role(&line, &all, premise) {
        Err(Flaw::Role)
    } else {
        Ok(line)
    }
}

/// Leaves out the sentences that have been said before. Absent if they were most of the text.
fn without_echoes(text: &str, memory: &Memory) -> Option<String> {
    let mut said: Vec<_> = memory.transcript().lines().map(|line| words(&line.words)).collect();
    let (mut kept, mut start) = (String::new(), 0);
    for end in sentences::ends(text).chain([text.len()]) {
        let sentence = &text[std::mem::replace(&mut start, end)..end];
        let own = words(sentence);
        let known = own.windows(3).filter(|triple| said.iter().any(|earlier| has_run(earlier, triple))).count();
        if own.len() < ECHO_WORDS || known as f64 <= ECHO_SHARE * (own.len() - 2) as f64 {
            kept.push_str(sentence);
        }
        said.push(own);
    }
    (2 * kept.len() >= text.len()).then(|| kept.trim().into())
}

/// Says a giveaway, or reads out part of the background that the cue does not ask for.
fn confesses(all: &[String], secret: &Secret, cue: Option<&str>, premise: &Premise) -> bool {
    let asked = words(cue.unwrap_or_default());
    let names: Vec<_> = premise.cast().flat_map(|person| words(&person.name)).collect();
    // Most runs of short words, such as "you want to", say nothing.
    let is_telling = |run: &[String]| run.iter().filter(|word| word.len() >= 4 && !names.contains(word)).count() >= 2;
    secret.giveaways.iter().any(|giveaway| has_run(all, &words(giveaway)))
        || words(&secret.background).windows(3).any(|run| is_telling(run) && has_run(all, run) && !has_run(&asked, run))
}

fn breaks_role(line: &Line, all: &[String], premise: &Premise) -> bool {
    let scripts =
        |person: &Person| [":", " ("].iter().any(|mark| line.words.contains(&format!("{}{mark}", person.name)));
    // Names keep their capitals here: Will may say "will".
    let spoken: Vec<_> = line.words.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let introduces = |before: &[&str]| before.last().is_some_and(|word| ["m", "am", "is", "s"].contains(word));
    premise.cast().any(scripts)
        || (0..spoken.len()).any(|at| spoken[at] == line.speaker && !introduces(&spoken[..at]))
        || prompts::extras(premise).iter().any(|extra| spoken.contains(extra))
        || OUT_OF_ROLE.iter().any(|phrase| has_run(all, &words(phrase)))
}

/// In lower case, with no punctuation.
fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn has_run(text: &[String], run: &[String]) -> bool {
    !run.is_empty() && text.windows(run.len()).any(|window| window == run)
}
