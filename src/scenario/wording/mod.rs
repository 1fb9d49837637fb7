//! Compares English texts by their words: whole phrases as giveaways match them, and the stems of
//! the words that carry meaning.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

/// Stems of the words that any story may use.
static PLAIN: LazyLock<BTreeSet<String>> = LazyLock::new(|| listed(include_str!("plain.txt")).map(stem).collect());

/// The entries of a word list, in which `#` starts a comment line.
pub fn listed(list: &str) -> impl Iterator<Item = &str> {
    list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// As whole words, in any case.
pub(super) fn has_phrase(text: &str, phrase: &str) -> bool {
    let [text, phrase] = [text, phrase].map(|text| words(text).map(str::to_lowercase).collect::<Vec<_>>());
    !phrase.is_empty() && text.windows(phrase.len()).any(|run| run == phrase)
}

pub(super) fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(&word.to_lowercase()).into_owned()
}

pub(super) fn is_plain(word: &str) -> bool {
    word.chars().count() < 3 || PLAIN.contains(&stem(word))
}

/// The stems of the words that are neither plain nor part of a name.
pub fn telling_stems(text: &str, names: &[&str]) -> BTreeSet<String> {
    let is_name = |word: &str| names.iter().flat_map(|name| words(name)).any(|part| part == word);
    words(text).filter(|word| !is_name(word) && !is_plain(word)).map(stem).collect()
}

/// The share of all items that both sets have (Jaccard's index), and 0 if there are none.
pub(super) fn overlap(a: &BTreeSet<String>, b: &BTreeSet<String>) -> f64 {
    a.intersection(b).count() as f64 / a.union(b).count().max(1) as f64
}
