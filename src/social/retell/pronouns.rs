//! Puts pronouns in place of the user's name, and checks that a text is in the first person.
//! A small model that sees the user's name takes the user for one more person in the story.

use itertools::Itertools;

use crate::scenario::wording::words;

pub fn to_second_person(text: &str, name: &str) -> String {
    replace_name(text, name, "you", "your")
}

/// Rewrites an option as the user would say it. The grammar need only be close, as the simulator rephrases it.
pub fn to_first_person(option: &str, name: &str) -> String {
    replace_name(option, name, "me", "my")
        .replace("that me is ", "that I am ")
        .replace("that me has ", "that I have ")
        .replace("that me ", "that I ")
}

/// Replaces `name` with a pronoun wherever it stands as a whole word.
fn replace_name(text: &str, name: &str, personal: &str, possessive: &str) -> String {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(name) {
        result.push_str(before);
        rest = after;
        if before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric) {
            result.push_str(name);
        } else if let Some(after) = after.strip_prefix("'s").or(after.strip_prefix("’s")) {
            result.push_str(possessive);
            rest = after;
        } else {
            result.push_str(personal);
        }
    }
    result + rest
}

/// Whether the text, outside its quotations, uses a first-person pronoun and never says "you".
pub fn is_first_person(text: &str) -> bool {
    let narration = text.split(['"', '“', '”']).step_by(2).join(" ").to_lowercase();
    let uses = |pronouns: &[&str]| words(&narration).any(|word| pronouns.contains(&word));
    uses(&["i", "me", "my", "we"]) && !uses(&["you", "your"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_become_pronouns() {
        let option = "Bo fears that Ann is after Ann's due.";
        assert_eq!(to_first_person(option, "Ann"), "Bo fears that I am after my due.");
        assert_eq!(to_second_person("Anna meets Ann at Ann's desk.", "Ann"), "Anna meets you at your desk.");
    }
}
