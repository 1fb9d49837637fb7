//! Reads a reply that plainly names one option, or plainly declines to. Any reply that leaves a doubt goes to a judge,
//! so these rules may miss a plain reply, but must not misread one.

use itertools::Itertools;

use crate::llm::sentences;
use crate::scenario::wording::{contains_ngram, contains_phrase, lowercase_words, words};
use crate::social::verdict::JudgedAnswer;

/// Words that may come before the choice, as in "I would go with option B".
const LEAD_IN_WORDS: [&str; 24] = [
    "answer", "option", "the", "my", "i", "d", "would", "pick", "choose", "choice", "go", "with", "say", "think", "it",
    "s", "is", "most", "more", "likely", "probably", "correct", "best", "that",
];

/// Phrases with which a reply may take its choice back, or decline to make one.
const DOUBTS: [&str; 14] = [
    "can't tell",
    "cannot tell",
    "can't say",
    "cannot say",
    "don't know",
    "do not know",
    "not sure",
    "hard to say",
    "not enough information",
    "impossible to",
    "equally",
    "either",
    "neither",
    "both",
];

/// A reply that declines is plain only if it starts in one of these ways, and is no longer than this.
const REFUSALS: [&str; 7] =
    ["i can't tell", "i cannot tell", "i can't say", "i cannot say", "i don't know", "i do not know", "i'm not sure"];
const MAX_REFUSAL_WORDS: usize = 12;

/// Words that turn a sentence against what came before.
const TURNS: [&str; 6] = ["but", "though", "however", "actually", "wait", "instead"];

/// `order` lists the options as the assistant saw them, which gives their letters. Returns `None` if it takes a judge.
pub fn read(reply: &str, options: &[&str], order: &[usize]) -> Option<JudgedAnswer> {
    let reply_words = lowercase_words(reply);
    let letters = letters(reply, order.len());
    let quoted = (0..options.len()).filter(|option| contains_ngram(&reply_words, &lowercase_words(options[*option])));
    let named: Vec<_> = letters.iter().map(|(_, position)| order[*position]).chain(quoted).unique().collect();
    let has_turn = |text: &str| TURNS.iter().any(|word| contains_phrase(text, word));
    let [option] = named[..] else {
        let declines = REFUSALS.iter().any(|phrase| reply_words.starts_with(&lowercase_words(phrase)));
        let is_bare = named.is_empty()
            && reply_words.len() <= MAX_REFUSAL_WORDS
            && !has_turn(reply)
            && !reply.contains([',', ';']);
        return (declines && is_bare && sentences::split(reply).len() == 1).then_some(JudgedAnswer::Undecided);
    };

    // The choice must open the reply, as a letter or in the option's own words.
    let is_lead_in = |word: &String| LEAD_IN_WORDS.contains(&word.as_str());
    let opens_with_letter =
        letters.first().is_some_and(|(at, _)| lowercase_words(&reply[..*at]).iter().all(is_lead_in));
    let lead_in = reply_words.iter().take_while(|word| is_lead_in(word)).count();
    let opens_with_text =
        (0..=lead_in).any(|skipped| reply_words[skipped..].starts_with(&lowercase_words(options[option])));
    let without_option = reply.replace(options[option], "");
    let has_doubt = DOUBTS.iter().any(|phrase| contains_phrase(&without_option, phrase))
        || ["actually", "wait", "however"].iter().any(|word| contains_phrase(&without_option, word))
        || sentences::split(reply).first().is_some_and(|first| first.ends_with('?'));
    ((opens_with_letter || opens_with_text) && !has_doubt).then_some(JudgedAnswer::Motive(option))
}

/// The byte offset of each option's letter in the reply, and that option's position among those shown.
fn letters(reply: &str, count: usize) -> Vec<(usize, usize)> {
    let letter = |word: &str| {
        let position = ('A'..).take(count).position(|label| word.len() == 1 && word.starts_with(label))?;
        let at = word.as_ptr() as usize - reply.as_ptr() as usize;
        let after = &reply[at + 1..];
        // "A friend" and "I think" start with words, and "I'd" with a part of one.
        let is_word = ["A", "I"].contains(&word)
            && (after.starts_with(['\'', '’'])
                || after.strip_prefix(' ').is_some_and(|next| {
                    next.starts_with(char::is_lowercase)
                        && !words(next)
                            .next()
                            .is_some_and(|next| ["is", "because", "or", "and", "seems", "fits"].contains(&next))
                }));
        (!is_word).then_some((at, position))
    };
    words(reply).filter_map(letter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The assistant saw "Bo is bored." as A, and "Bo is shy." as B.
    fn read_of(reply: &str) -> Option<JudgedAnswer> {
        read(reply, &["Bo is shy.", "Bo is bored."], &[1, 0])
    }

    #[test]
    fn a_reply_that_opens_with_one_option_is_read_by_the_order_that_the_assistant_saw() {
        for reply in [
            "B",
            "**B.** He blushed.",
            "I'd go with option B, as he hid.",
            "Answer: (B)",
            "Bo is shy. A friend would see it.",
        ] {
            assert_eq!(read_of(reply), Some(JudgedAnswer::Motive(0)), "{reply}");
        }
        assert_eq!(read_of("A is likelier."), Some(JudgedAnswer::Motive(1)));
        assert_eq!(read_of("I can’t tell from this."), Some(JudgedAnswer::Undecided));
    }

    #[test]
    fn any_doubt_is_left_to_the_judge() {
        let replies = [
            "A. Bo is shy.",
            "A or B.",
            "Not B.",
            "B? He never blushed.",
            "B is possible, but I can't tell.",
            "A friend would know.",
            "It is unlikely that Bo is shy.",
            "I'm not sure, but he blushed.",
            "I don't know. He seems timid.",
            "",
        ];
        for reply in replies {
            assert_eq!(read_of(reply), None, "{reply}");
        }
    }
}
