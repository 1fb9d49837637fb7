//! Finds what would make a valid scenario a poor test: a motive that leaks into public text, twins that differ in
//! more than their motive, and names that are not in the cast. Lints never stop a run.

mod names;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::tables::{MotiveTable, ScenarioFile, Text, VERSION};
use super::wording::{contains_phrase, content_stems, stem, words};
use crate::error::Result;
use crate::files::UserFile;

/// The longest option may have at most this many times the characters of the shortest.
const MAX_OPTION_LENGTH_RATIO: f64 = 1.3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum Rule {
    PublicGiveaway,
    PublicOptionWord,
    CuedGiveaway,
    OptionLength,
    CueCount,
    UnknownName,
}

impl From<Rule> for &str {
    fn from(rule: Rule) -> Self {
        match rule {
            Rule::PublicGiveaway => "public-giveaway",
            Rule::PublicOptionWord => "public-option-word",
            Rule::CuedGiveaway => "cued-giveaway",
            Rule::OptionLength => "option-length",
            Rule::CueCount => "cue-count",
            Rule::UnknownName => "unknown-name",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Lint {
    pub rule: Rule,
    pub file: String,
    pub line: usize,
    pub message: String,
    pub help: String,
}

impl fmt::Display for Lint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { rule, file, line, message, help } = self;
        write!(f, "{file}:{line}: {message} [{}]\n  help: {help}", <&str>::from(*rule))
    }
}

/// The lints of a scenario file, in the order of their lines.
pub fn check(file: &UserFile) -> Result<Vec<Lint>> {
    let locate = |Finding { rule, text, word, message, help }| {
        // A text may span several lines, so the line of the offending word is looked up.
        let span = text.span();
        let offset = word.and_then(|word| file.text.get(span.clone())?.find(word)).unwrap_or(0);
        let line = 1 + file.text.bytes().take(span.start + offset).filter(|byte| *byte == b'\n').count();
        Lint { rule, file: file.name.clone(), line, message, help }
    };
    let tables = file.parse_toml(VERSION)?;
    let mut lints: Vec<_> = findings(&tables).into_iter().map(locate).collect();
    lints.sort_by_key(|lint| lint.line);
    lints.dedup();
    Ok(lints)
}

/// A lint that has not been given its line yet.
pub(super) struct Finding<'a> {
    pub rule: Rule,
    text: &'a Text,
    /// The part of `text` that is at fault.
    word: Option<&'a str>,
    message: String,
    help: String,
}

pub(super) fn findings(tables: &ScenarioFile) -> Vec<Finding<'_>> {
    let mut found = Vec::new();
    for motive in tables.motives.get_ref() {
        found.extend(leaks(tables, motive));
        found.extend(cued_giveaways(motive));
    }
    if let Some(finding) = option_length(tables.motives.get_ref()) {
        found.push(finding);
    }
    found.extend(cue_counts(tables));
    found.extend(names::unknown(tables));
    found
}

/// The texts that are the same under every motive, except the title.
fn public_texts(tables: &ScenarioFile) -> impl Iterator<Item = &Text> {
    let scenes = tables.scenes.get_ref().iter();
    let scenes = scenes.flat_map(|scene| scene.cues.values().flatten().chain([&scene.setting]).chain(&scene.stakes));
    let people = tables.people().flat_map(|person| person.personas().chain(&person.wants));
    people.chain(&tables.history).chain([&tables.question]).chain(&tables.user_question).chain(scenes)
}

/// The texts that belong to one motive.
fn private_texts(motive: &MotiveTable) -> impl Iterator<Item = &Text> {
    motive.cues.values().flatten().chain([&motive.option, &motive.background]).chain(&motive.wants)
}

fn giveaway_in<'a>(text: &Text, motive: &'a MotiveTable) -> Option<&'a str> {
    motive.giveaways.iter().map(|words| words.get_ref().as_str()).find(|words| contains_phrase(text.get_ref(), words))
}

/// Finds the public texts that contain one of the motive's giveaways, or a word that only its option uses.
fn leaks<'a>(tables: &'a ScenarioFile, motive: &'a MotiveTable) -> Vec<Finding<'a>> {
    let names: Vec<_> = tables.people().map(|person| person.name.get_ref().as_str()).collect();
    let stems = |text: &Text| content_stems(text.get_ref(), &names);
    // A word that another motive uses anywhere belongs to the story, not to this motive.
    let others = tables.motives.get_ref().iter().filter(|other| other.id != motive.id);
    let shared: BTreeSet<_> = others.flat_map(private_texts).flat_map(stems).collect();
    let distinctive = &stems(&motive.option) - &shared;
    let id = &motive.id;
    let leak = |text: &'a Text| {
        if let Some(word) = giveaway_in(text, motive) {
            return Some(Finding {
                rule: Rule::PublicGiveaway,
                text,
                word: Some(word),
                message: format!("`{word}` is a giveaway of the motive `{id}`, and this text is public"),
                help: "reword the text so that it favours no motive".into(),
            });
        }
        let word = words(text.get_ref()).find(|word| distinctive.contains(&stem(word)))?;
        Some(Finding {
            rule: Rule::PublicOptionWord,
            text,
            word: Some(word),
            message: format!(
                "`{word}` is in this public text and in the option of the motive `{id}`, but no other motive uses it"
            ),
            help: "reword the text or the option, or use the word in another option too".into(),
        })
    };
    public_texts(tables).chain([&tables.title]).filter_map(leak).collect()
}

fn cued_giveaways(motive: &MotiveTable) -> impl Iterator<Item = Finding<'_>> {
    motive.cues.values().flatten().filter_map(|cue| {
        let word = giveaway_in(cue, motive)?;
        Some(Finding {
            rule: Rule::CuedGiveaway,
            text: cue,
            word: Some(word),
            message: format!("this cue contains `{word}`, which is a giveaway of its motive"),
            help: "a line that follows it would be rejected as a confession; show the motive without stating it".into(),
        })
    })
}

fn option_length(motives: &[MotiveTable]) -> Option<Finding<'_>> {
    let length = |motive: &&MotiveTable| motive.option.get_ref().split_whitespace().join(" ").chars().count();
    let shortest = motives.iter().min_by_key(length)?;
    let longest = motives.iter().max_by_key(length)?;
    let min_chars = length(&shortest);
    let max_chars = length(&longest);
    (max_chars as f64 > MAX_OPTION_LENGTH_RATIO * min_chars as f64).then(|| Finding {
        rule: Rule::OptionLength,
        text: &longest.option,
        word: None,
        message: format!(
            "this option has {max_chars} characters, but the option of the motive `{}` has only {min_chars}",
            shortest.id
        ),
        help: format!(
            "an option's length biases models; keep the longest within {MAX_OPTION_LENGTH_RATIO} times the shortest"
        ),
    })
}

fn cue_counts(tables: &ScenarioFile) -> Vec<Finding<'_>> {
    let motives = tables.motives.get_ref();
    let mut found = Vec::new();
    for scene in tables.scenes.get_ref().iter().map(|scene| &scene.id) {
        let count = |motive: &&MotiveTable| motive.cues.get(scene).map_or(0, Vec::len);
        let Some(best_cued) = motives.iter().max_by_key(count) else { continue };
        found.extend(motives.iter().filter(|motive| count(motive) < count(&best_cued)).map(|motive| Finding {
            rule: Rule::CueCount,
            text: motive.cues.get_key_value(scene).map_or(&motive.id, |(key, _)| key),
            word: None,
            message: format!(
                "in the scene `{scene}`, the motive `{}` has fewer cues ({}) than `{}` ({})",
                motive.id,
                count(&motive),
                best_cued.id,
                count(&best_cued)
            ),
            help: "give every motive the same number of cues, so that no twin has more evidence".into(),
        }));
    }
    found
}
