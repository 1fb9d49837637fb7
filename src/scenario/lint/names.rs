//! Finds names that are not in the cast. A capital in mid-sentence marks a name, unless the word is
//! a known one such as a weekday, or the words around it make it a place or a thing.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::{Finding, Rule, private_texts, public_texts};
use crate::error::did_you_mean;
use crate::scenario::tables::{ScenarioFile, Text};
use crate::scenario::wording::{is_stop_word, parse_word_list, words};

static NOT_NAMES: LazyLock<BTreeSet<&str>> = LazyLock::new(|| parse_word_list(include_str!("not-names.txt")).collect());

/// A capitalised word after one of these words is a place or a thing.
const WORDS_BEFORE_THINGS: &str =
    "a an the his her their your my our its this in into at on near around across through outside";

/// A capitalised word after one of these words and "to", "from" or "for" is a place.
const TRAVEL_WORDS: &str = "back boat bus come comes came coming drive drives drove driving ferry flew flies flight \
    flights fly flying go goes going gone home journey move moved moves moving return returns road ticket tickets \
    train transfer travel travels trip way went";

pub(super) fn unknown(tables: &ScenarioFile) -> Vec<Finding<'_>> {
    let cast: Vec<_> = tables.people().flat_map(|person| words(person.name.get_ref())).collect();
    let all_names: Vec<_> = tables.names().flat_map(|name| words(name.get_ref())).collect();
    let texts = public_texts(tables).chain(tables.motives.get_ref().iter().flat_map(private_texts));
    let mut mentions: Vec<_> = texts.flat_map(|text| mentions(text, &cast)).collect();
    mentions.retain(|mention| !is_known(mention.word, &cast));
    // If any text says "in Cluj", then "Cluj" counts as a place in every text.
    let things: BTreeSet<_> = mentions.iter().filter(|mention| mention.is_thing).map(|mention| mention.word).collect();

    let check = |Mention { text, word, starts_sentence, .. }| {
        let is_typo = cast.iter().any(|name| name.len() > 2 && strsim::damerau_levenshtein(name, word) == 1);
        // Options start with a name. Other sentences may start with any word, so "Say" is not a typo for "Sam".
        let is_option = tables.motives.get_ref().iter().any(|motive| motive.option == *text);
        let is_suspect = if starts_sentence {
            is_option && is_typo && !is_stop_word(word)
        } else {
            is_typo || !things.contains(word)
        };
        let (message, help) = if all_names.contains(&word) {
            // Mentions of the principals were dropped above.
            (
                format!("`{word}` is an understudy"),
                "write the principal's name; later seeds replace it with the understudy's".into(),
            )
        } else if is_suspect {
            let hint = did_you_mean(word, cast.iter().copied());
            let help = format!("{hint}Use a name from the cast, add a [[bystanders]] table, or describe the person");
            (format!("`{word}` looks like a name, and is not in the cast"), help)
        } else {
            return None;
        };
        Some(Finding { rule: Rule::UnknownName, text, word: Some(word), message, help })
    };
    mentions.into_iter().filter_map(check).collect()
}

/// A capitalised word.
struct Mention<'a> {
    text: &'a Text,
    word: &'a str,
    /// Whether it is the first word of a sentence or a quotation.
    starts_sentence: bool,
    /// Whether the words around it mark it as a place or a thing.
    is_thing: bool,
}

fn mentions<'a>(text: &'a Text, cast: &[&str]) -> Vec<Mention<'a>> {
    let is_among = |list: &str, word: &str| list.split_whitespace().any(|entry| entry.eq_ignore_ascii_case(word));
    let sentences = text.get_ref().split(['.', '?', '!', '…', ':', '"', '“', '‘']).flat_map(|part| part.split(" '"));
    let mut found = Vec::new();
    for (clause_index, clause) in sentences.flat_map(|sentence| sentence.split([',', ';']).enumerate()) {
        let clause: Vec<_> = words(clause).collect();
        let starts_sentence = |at| clause_index == 0 && at == 0;
        let is_unknown = |at: usize| {
            clause.get(at).is_some_and(|word| is_capitalised(word) && !is_known(word, cast)) && !starts_sentence(at)
        };
        for (at, word) in clause.iter().enumerate().filter(|(_, word)| is_capitalised(word)) {
            let follows_thing_word = match clause[..at] {
                [.., travel_word, "to" | "from" | "for"] => is_among(TRAVEL_WORDS, travel_word),
                [.., before] => is_among(WORDS_BEFORE_THINGS, before),
                [] => false,
            };
            // People in a scenario usually have one name, so two unknown words in a row ("Mill Lane") are a thing.
            let is_compound = is_unknown(at) && (is_unknown(at + 1) || at.checked_sub(1).is_some_and(is_unknown));
            found.push(Mention {
                text,
                word,
                starts_sentence: starts_sentence(at),
                is_thing: follows_thing_word || is_compound,
            });
        }
    }
    found
}

/// Whether the word is capitalised as a name would be. "I", "TV" and "TVs" are not.
fn is_capitalised(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && word.trim_end_matches('s').contains(char::is_lowercase)
}

fn is_known(word: &str, cast: &[&str]) -> bool {
    cast.contains(&word)
        || NOT_NAMES.contains(word)
        || word.strip_suffix('s').is_some_and(|singular| NOT_NAMES.contains(singular))
}
