//! The labels that options come with, such as the `B` of `B. Bored` or the `1` of the column `option_1`.

/// Whether `text` is one letter or a small number.
pub fn is_label(text: &str) -> bool {
    match text.as_bytes() {
        [one] => one.is_ascii_alphanumeric(),
        [tens, units] => tens.is_ascii_digit() && units.is_ascii_digit(),
        _ => false,
    }
}

/// Splits `B. Bored`, `(B) Bored` or `2: Bored` into a label in lower case and the rest.
pub fn split_label(text: &str) -> Option<(String, &str)> {
    let (mark, rest) = text.split_once(char::is_whitespace)?;
    let label = mark.trim_start_matches(['(', '[']).strip_suffix(['.', ')', ']', ':'])?;
    is_label(label).then(|| (label.to_lowercase(), rest.trim_start()))
}

/// Whether `labels` run from `a`, 0 or 1 with no gap.
pub fn are_consecutive(labels: &[&str]) -> bool {
    let are_letters = labels.iter().zip('a'..).all(|(label, letter)| label.chars().eq([letter]));
    are_letters || [0, 1].into_iter().any(|first| labels.iter().zip(first..).all(|(a, b)| a.parse::<usize>() == Ok(b)))
}
