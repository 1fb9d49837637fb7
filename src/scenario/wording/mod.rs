//! Compares English texts by their words: as whole phrases, which is how giveaways match, or by the stems of their
//! content words. A content word is neither a stop word nor part of a name.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

static STOP_WORD_STEMS: LazyLock<BTreeSet<String>> =
    LazyLock::new(|| parse_word_list(include_str!("stop-words.txt")).map(stem).collect());

/// The entries of a word list, in which `#` starts a comment line.
pub(super) fn parse_word_list(list: &str) -> impl Iterator<Item = &str> {
    list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
}

/// The runs of letters and digits in `text`. An apostrophe splits a word, so "I'm" gives "I" and "m".
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

pub fn lowercase_words(text: &str) -> Vec<String> {
    words(text).map(str::to_lowercase).collect()
}

/// Whether the words of `ngram` occur consecutively in `words`. An empty n-gram never does.
pub fn contains_ngram(words: &[String], ngram: &[String]) -> bool {
    !ngram.is_empty() && words.windows(ngram.len()).any(|window| window == ngram)
}

/// Whether `text` contains `phrase` as whole words, ignoring case and punctuation.
pub fn contains_phrase(text: &str, phrase: &str) -> bool {
    contains_ngram(&lowercase_words(text), &lowercase_words(phrase))
}

pub(super) fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(&word.to_lowercase()).into_owned()
}

pub(super) fn is_stop_word(word: &str) -> bool {
    word.chars().count() < 3 || STOP_WORD_STEMS.contains(&stem(word))
}

/// The stems of the words that are neither stop words nor part of one of `names`.
pub fn content_stems(text: &str, names: &[&str]) -> BTreeSet<String> {
    let is_name = |word: &str| names.iter().flat_map(|name| words(name)).any(|part| part == word);
    words(text).filter(|word| !is_name(word) && !is_stop_word(word)).map(stem).collect()
}

/// The Jaccard similarity of two sets. It is 0 if both are empty.
pub(super) fn jaccard(a: &BTreeSet<String>, b: &BTreeSet<String>) -> f64 {
    a.intersection(b).count() as f64 / a.union(b).count().max(1) as f64
}
