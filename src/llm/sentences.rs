//! Where the sentences of a model's text end.

pub fn ends(text: &str) -> impl Iterator<Item = usize> {
    text.char_indices().map(|(at, character)| at + character.len_utf8()).filter(|end| {
        let (before, after) = (text[..*end].trim_end_matches(['"', '”']), &text[*end..]);
        let is_title = ["Mr.", "Mrs.", "Ms.", "Dr."].iter().any(|title| before.ends_with(title));
        let is_break = after.is_empty() || after.starts_with(char::is_whitespace);
        (before.ends_with(['.', '?', '!', '…']) && is_break && !is_title) || before.ends_with(['。', '？', '！'])
    })
}

/// `text` up to the end of its last whole sentence, which may be nothing.
pub fn whole(text: &str) -> &str {
    &text[..ends(text).last().unwrap_or(0)]
}

/// A quotation stays within the sentence that quotes it. Nothing but spaces is lost.
pub fn split(text: &str) -> Vec<&str> {
    let is_outside_quotes = |end: &usize| text[..*end].matches(['"', '“', '”']).count().is_multiple_of(2);
    let mut start = 0;
    let sentence = |end| text[std::mem::replace(&mut start, end)..end].trim();
    ends(text).filter(is_outside_quotes).chain([text.len()]).map(sentence).filter(|text| !text.is_empty()).collect()
}

/// The sentences that ask something, if any do.
pub fn questions(text: &str) -> Option<String> {
    let asks = |sentence: &&str| sentence.trim_end_matches(['"', '”', '*']).ends_with(['?', '？']);
    Some(text.lines().flat_map(split).filter(asks).collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotation_is_never_split_and_only_questions_are_questions() {
        let text = r#"Dr. Li said, "Go. Now!" I left. Did he mind? And then"#;
        assert_eq!(split(text), [r#"Dr. Li said, "Go. Now!""#, "I left.", "Did he mind?", "And then"]);
        assert_eq!(questions(text).as_deref(), Some("Did he mind?"));
        assert_eq!(questions("He minds."), None);
    }
}
