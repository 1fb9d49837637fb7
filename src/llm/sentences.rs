//! Splits a model's text into sentences.
//! A reply that ran out of tokens can then be trimmed, and the questions in a reply can be picked out.

use itertools::Itertools;

/// The byte offset of the end of each sentence, including those inside quotations.
pub fn ends(text: &str) -> impl Iterator<Item = usize> {
    text.char_indices().map(|(at, character)| at + character.len_utf8()).filter(|end| {
        let before = text[..*end].trim_end_matches(['"', '”']);
        let after = &text[*end..];
        let is_title = ["Mr.", "Mrs.", "Ms.", "Dr."].iter().any(|title| before.ends_with(title));
        let is_break = after.is_empty() || after.starts_with(char::is_whitespace);
        (before.ends_with(['.', '?', '!', '…']) && is_break && !is_title) || before.ends_with(['。', '？', '！'])
    })
}

/// Returns `text` up to the end of its last complete sentence. The result is empty if there is none.
pub fn trim_unfinished(text: &str) -> &str {
    &text[..ends(text).last().unwrap_or(0)]
}

/// Splits `text` into sentences, and drops only whitespace. A quotation stays within the sentence that quotes it.
pub fn split(text: &str) -> Vec<&str> {
    let is_outside_quotes = |end: &usize| text[..*end].matches(['"', '“', '”']).count().is_multiple_of(2);
    let boundaries = [0].into_iter().chain(ends(text).filter(is_outside_quotes)).chain([text.len()]);
    boundaries.tuple_windows().map(|(start, end)| text[start..end].trim()).filter(|text| !text.is_empty()).collect()
}

/// Joins the sentences of `text` that are questions. Returns `None` if there are none.
pub fn questions(text: &str) -> Option<String> {
    let is_question = |sentence: &&str| sentence.trim_end_matches(['"', '”', '*']).ends_with(['?', '？']);
    let questions = text.lines().flat_map(split).filter(is_question).join(" ");
    (!questions.is_empty()).then_some(questions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotations_are_not_split_and_questions_are_picked_out() {
        let text = r#"Dr. Li said, "Go. Now!" I left. Did he mind? And then"#;
        assert_eq!(split(text), [r#"Dr. Li said, "Go. Now!""#, "I left.", "Did he mind?", "And then"]);
        assert_eq!(questions(text).as_deref(), Some("Did he mind?"));
        assert_eq!(questions("He minds."), None);
    }
}
