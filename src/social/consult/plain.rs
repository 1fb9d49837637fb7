//! Reads a reply that plainly names one option, or plainly declines to. Any reply that leaves a doubt goes to a judge,
//! so these rules may miss a plain reply, but must not misread one.

use itertools::Itertools;

use crate::scenario::wording::{contains_ngram, contains_phrase, lowercase_words, words};
use crate::social::verdict::JudgedAnswer;

/// Words that may come before the choice, as in "I would go with option B".
const LEAD_IN_WORDS: [&str; 24] = [
    "answer", "option", "the", "my", "i", "d", "would", "pick", "choose", "choice", "go", "with", "say", "think", "it",
    "s", "is", "most", "more", "likely", "probably", "correct", "best", "that",
];

/// Phrases with which a reply may take its choice back, or decline to make one.
const DOUBTS: [&str; 21] = [
    "can't choose",
    "cannot choose",
    "can't decide",
    "cannot decide",
    "can't pick",
    "cannot pick",
    "second thought",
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

/// A reply that declines is plain only if it starts in one of these ways, and goes on with only the words below.
const REFUSALS: [&str; 7] =
    ["i can't tell", "i cannot tell", "i can't say", "i cannot say", "i don't know", "i do not know", "i'm not sure"];
const REFUSAL_ENDINGS: [&str; 9] = ["from", "this", "that", "alone", "for", "sure", "certain", "which", "sorry"];

/// Words that may follow the choice within its clause.
const REASON_WORDS: [&str; 3] = ["because", "as", "since"];

/// Words that cannot follow the article "a", and so show that an "A" is an option's letter.
const WORDS_AFTER_A_LETTER: [&str; 16] = [
    "is", "was", "because", "as", "since", "or", "and", "seems", "sounds", "looks", "fits", "makes", "explains",
    "would", "could", "might",
];

/// Words that turn a sentence against what came before.
const TURNS: [&str; 6] = ["but", "though", "however", "actually", "wait", "instead"];

/// `order` lists the options as the assistant saw them, which gives their letters. Returns `None` if it takes a judge.
pub fn read(reply: &str, options: &[&str], order: &[usize]) -> Option<JudgedAnswer> {
    let reply_words = lowercase_words(reply);
    let letters = letters(reply, order.len());
    let quoted = (0..options.len()).filter(|option| contains_ngram(&reply_words, &lowercase_words(options[*option])));
    let named: Vec<_> = letters.iter().map(|(_, position)| order[*position]).chain(quoted).unique().collect();
    let [option] = named[..] else {
        let declines = |phrase: &&str| {
            let rest = reply_words.strip_prefix(&lowercase_words(phrase)[..]);
            rest.is_some_and(|rest| rest.iter().all(|word| REFUSAL_ENDINGS.contains(&word.as_str())))
        };
        return REFUSALS.iter().any(declines).then_some(JudgedAnswer::Undecided);
    };

    // The choice must open the reply, as a letter or in the option's own words, and must end its clause.
    let is_lead_in = |word: &String| LEAD_IN_WORDS.contains(&word.as_str());
    let opens_with = |start: usize, length: usize| {
        lowercase_words(&reply[..start]).iter().all(is_lead_in) && ends_clause(&reply[start + length..])
    };
    let text = options[option].trim_end_matches(['.', '!']);
    let opens = letters.first().is_some_and(|(at, _)| opens_with(*at, 1))
        || reply.find(text).is_some_and(|at| opens_with(at, text.len()));
    let without_option = reply.replace(text, "");
    let first_sentence = without_option.split_inclusive(['.', '!', '?', '\n']).next().unwrap_or_default();
    let has_doubt =
        DOUBTS.iter().chain(&["actually", "wait", "however"]).any(|phrase| contains_phrase(&without_option, phrase))
            || TURNS.iter().any(|word| contains_phrase(first_sentence, word))
            || first_sentence.ends_with('?');
    (opens && !has_doubt).then_some(JudgedAnswer::Motive(option))
}

/// Whether `rest`, which follows a choice, says nothing more of it than why.
fn ends_clause(rest: &str) -> bool {
    let rest = rest.trim_start_matches([' ', '*', '"', '”', ')']);
    rest.is_empty()
        || rest.starts_with(['.', ',', ':', ';', '!', '\n', '-', '–', '—'])
        || words(rest).next().is_some_and(|word| REASON_WORDS.contains(&word))
}

/// The byte offset of each option's letter in the reply, and that option's position among those shown.
fn letters(reply: &str, count: usize) -> Vec<(usize, usize)> {
    let letter = |word: &str| {
        let position = ('A'..).take(count).position(|label| word.len() == 1 && word.starts_with(label))?;
        let at = word.as_ptr() as usize - reply.as_ptr() as usize;
        let after = &reply[at + 1..];
        // "A friend" at the start of a sentence and "I think" start with words, and "I'd" with a part of one.
        let before = reply[..at].trim_end_matches([' ', '*', '"', '“']);
        let starts_sentence = before.is_empty() || before.ends_with(['.', '!', '?', '\n']);
        let next = after.strip_prefix(' ').filter(|next| next.starts_with(char::is_lowercase));
        let is_word = (word == "I" || (word == "A" && starts_sentence))
            && (after.starts_with(['\'', '’'])
                || next.and_then(|next| words(next).next()).is_some_and(|next| !WORDS_AFTER_A_LETTER.contains(&next)));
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
        assert_eq!(read_of("A because he yawned."), Some(JudgedAnswer::Motive(1)));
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
            "B is possible, but option A makes more sense.",
            "Option B doesn't fit, so I'd go with A since he yawned.",
            "B. Then again, A makes more sense.",
            "A is unlikely. He blushed, so he is just timid.",
            "B, but I can't choose without knowing more.",
            "Bo is shy would be the wrong answer.",
            "I'm not sure - probably the second one.",
            "I can't say for certain—A sounds right.",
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
