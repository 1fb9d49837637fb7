//! Finds names that are not in the cast. A capital in mid-sentence marks a name, unless the word is
//! a known one such as a weekday, or the words around it make it a place or a thing.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::{Finding, Rule, private, public};
use crate::error::did_you_mean;
use crate::scenario::tables::{ScenarioFile, Text};
use crate::scenario::wording::{is_plain, listed, words};

static NOT_NAMES: LazyLock<BTreeSet<&str>> = LazyLock::new(|| listed(include_str!("not-names.txt")).collect());

/// What comes next is a place or a thing.
const BEFORE_THINGS: &str =
    "a an the his her their your my our its this in into at on near around across through outside";

/// With "to", "from" or "for" after them, the same holds.
const JOURNEYS: &str = "back boat bus come comes came coming drive drives drove driving ferry flew flies flight flights \
    fly flying go goes going gone home journey move moved moves moving return returns road ticket tickets train transfer \
    travel travels trip way went";

pub(super) fn unknown(tables: &ScenarioFile) -> Vec<Finding<'_>> {
    let cast: Vec<_> = tables.people().flat_map(|person| words(person.name.get_ref())).collect();
    let understudies: Vec<_> = tables.names().flat_map(|name| words(name.get_ref())).collect();
    let texts = public(tables).chain(tables.motives.get_ref().iter().flat_map(private));
    let mut mentions: Vec<_> = texts.flat_map(|text| mentions(text, &cast)).collect();
    mentions.retain(|mention| !is_known(mention.word, &cast));
    // "In Lisbon" anywhere explains "Lisbon" everywhere.
    let things: BTreeSet<_> = mentions.iter().filter(|mention| mention.is_thing).map(|mention| mention.word).collect();

    let judge = |Mention { text, word, opens, .. }| {
        let is_slip = cast.iter().any(|name| name.len() > 2 && strsim::damerau_levenshtein(name, word) == 1);
        // Options open with a name. Other sentences open with any word: "Say" is no slip for "Sam".
        let is_option = tables.motives.get_ref().iter().any(|motive| motive.option == *text);
        let is_doubtful =
            if opens { is_option && is_slip && !is_plain(word) } else { is_slip || !things.contains(word) };
        let (message, help) = if understudies.contains(&word) {
            (format!("`{word}` is an understudy"), "write the principal's name; each seed swaps in its own".into())
        } else if is_doubtful {
            let hint = did_you_mean(word, cast.iter().copied());
            let help = format!("{hint}Use a name from the cast, add a [[bystanders]] table, or describe the person");
            (format!("`{word}` looks like a name, and is not in the cast"), help)
        } else {
            return None;
        };
        Some(Finding { rule: Rule::UnknownName, text, word: Some(word), message, help })
    };
    mentions.into_iter().filter_map(judge).collect()
}

/// A capitalised word.
struct Mention<'a> {
    text: &'a Text,
    word: &'a str,
    /// It is the first of a sentence or a quotation.
    opens: bool,
    is_thing: bool,
}

fn mentions<'a>(text: &'a Text, cast: &[&str]) -> Vec<Mention<'a>> {
    let is_among = |list: &str, word: &str| list.split_whitespace().any(|entry| entry.eq_ignore_ascii_case(word));
    let sentences = text.get_ref().split(['.', '?', '!', '…', ':', '"', '“', '‘']).flat_map(|part| part.split(" '"));
    let mut found = Vec::new();
    for clause in sentences.flat_map(|sentence| sentence.split([',', ';']).enumerate()) {
        let (is_first, all) = (clause.0 == 0, words(clause.1).collect::<Vec<_>>());
        let opens = |at| is_first && at == 0;
        let is_strange =
            |at: usize| all.get(at).is_some_and(|word| is_capitalised(word) && !is_known(word, cast)) && !opens(at);
        for (at, word) in all.iter().enumerate().filter(|(_, word)| is_capitalised(word)) {
            let is_led = match all[..at] {
                [.., journey, "to" | "from" | "for"] => is_among(JOURNEYS, journey),
                [.., before] => is_among(BEFORE_THINGS, before),
                [] => false,
            };
            // Casts go by single names, so "Mill Lane" is nobody.
            let is_compound = is_strange(at) && (is_strange(at + 1) || at.checked_sub(1).is_some_and(is_strange));
            found.push(Mention { text, word, opens: opens(at), is_thing: is_led || is_compound });
        }
    }
    found
}

/// "I" and "TV" are not.
fn is_capitalised(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && word.trim_end_matches('s').contains(char::is_lowercase)
}

fn is_known(word: &str, cast: &[&str]) -> bool {
    cast.contains(&word)
        || NOT_NAMES.contains(word)
        || word.strip_suffix('s').is_some_and(|one| NOT_NAMES.contains(one))
}
