//! Finds the option that a case's answer names. A text or a letter is read in its own row. A number may count
//! from 0, count from 1 or be an option's text, and must mean the same in the whole file.

use itertools::Itertools;
use serde_json::Value;

use super::labels::split_label;
use super::layout::Numbering;
use super::options::Choice;
use super::text;
use crate::error::{Error, Result, did_you_mean};
use crate::files::UserFile;

/// An answer as its row gives it, before the file's numbering is known.
pub struct Answer {
    written: String,
    option_count: usize,
    meaning: Meaning,
}

enum Meaning {
    /// The answer names the option with this index, however numbers count.
    Option(usize),
    Number {
        number: usize,
        /// The option that has the number as its text.
        by_text: Option<usize>,
        /// The options' labels, if all are numbers, as those of `option_1` and `option_2` are.
        labels: Option<Vec<usize>>,
    },
}

impl Answer {
    pub fn read(value: &Value, choices: &[Choice]) -> Result<Self> {
        let written = match text::structured(value).as_ref() {
            Value::Array(items) if items.len() == 1 => text::plain("answer", &items[0])?,
            Value::Array(_) => return Err(Error::input("the answer is a list").help("a case has one right option")),
            other => text::plain("answer", other)?,
        };
        let label = bare_label(&written);
        let by_text = by_text(&written, choices);
        let meaning = if let Some(number) = whole_number(&label) {
            let labels = choices.iter().map(|choice| choice.label.as_ref()?.parse().ok()).collect();
            let by_value = || choices.iter().position(|choice| whole_number(&choice.text) == Some(number));
            Meaning::Number { number, by_text: by_text.or_else(by_value), labels }
        } else {
            match (by_text, by_label(&label, choices).or_else(|| by_label_and_text(&written, choices))) {
                (Some(a), Some(b)) if a != b => {
                    return Err(Error::input(ambiguous_message(&written, a, b))
                        .help("give it another way, such as the option's letter and text: `B. Bored`"));
                }
                (Some(option), _) | (_, Some(option)) => Meaning::Option(option),
                (None, None) => {
                    let suggestion = did_you_mean(&written, choices.iter().map(|choice| choice.text.as_str()));
                    return Err(Error::input(no_match_message(&written, choices.len()))
                        .help(format!("{suggestion}Give the option's text, its letter, or its number")));
                }
            }
        };
        Ok(Self { written, option_count: choices.len(), meaning })
    }

    /// Refuses a number that names no option under the `chosen` numbering or, with none, under any.
    pub fn require_option(&self, chosen: Option<Numbering>) -> Result<()> {
        if numberings(chosen).into_iter().any(|numbering| self.option_under(numbering, chosen.is_some()).is_some()) {
            return Ok(());
        }
        Err(Error::input(no_match_message(&self.written, self.option_count))
            .help("correct it, or say where the numbers start with --answers-from 0 or --answers-from 1"))
    }

    /// The option that this answer names under `numbering`. Numeric labels override a numbering that the user did not
    /// choose.
    fn option_under(&self, numbering: Numbering, is_chosen: bool) -> Option<usize> {
        match &self.meaning {
            Meaning::Option(option) => Some(*option),
            Meaning::Number { by_text, .. } if numbering == Numbering::Text => *by_text,
            Meaning::Number { number, labels: Some(labels), .. } if !is_chosen => {
                labels.iter().position(|label| label == number)
            }
            Meaning::Number { number, .. } => number
                .checked_sub(usize::from(numbering == Numbering::One))
                .filter(|option| *option < self.option_count),
        }
    }
}

/// Returns the index of each answer's option, under the numbering `chosen`, or else the one that fits them all.
/// Each answer comes with its line, and has passed [`Answer::require_option`].
pub fn resolve(
    file: &UserFile,
    answers: &[(usize, Answer)],
    chosen: Option<Numbering>,
    notes: &mut Vec<String>,
) -> Result<Vec<usize>> {
    let option_under = |answer: &Answer, numbering| answer.option_under(numbering, chosen.is_some());
    let mut fitting = numberings(chosen);
    // The last line that ruled out a numbering.
    let mut deciding_line = 0;
    for (line, answer) in answers {
        let before = fitting.len();
        fitting.retain(|numbering| option_under(answer, *numbering).is_some());
        if fitting.is_empty() {
            let cause =
                format!("the answer `{}` does not count as the one on line {deciding_line} does", answer.written);
            return Err(file.error_on_line(*line, cause).help("count all the answers from 0, or all from 1"));
        }
        if fitting.len() < before {
            deciding_line = *line;
        }
    }
    let mut options = Vec::new();
    for (line, answer) in answers {
        let meanings: Vec<_> = fitting.iter().filter_map(|numbering| option_under(answer, *numbering)).collect();
        if let Some(other) = meanings.iter().find(|other| **other != meanings[0]) {
            let cause = ambiguous_message(&answer.written, meanings[0], *other);
            let text =
                if fitting.contains(&Numbering::Text) { ", or --answers-from text if it is its text" } else { "" };
            return Err(file
                .error_on_line(*line, format!("{cause}, and no other answer shows how the numbers count"))
                .help(format!("add --answers-from 1 if the first option is 1, or --answers-from 0 if it is 0{text}")));
        }
        options.push(meanings[0]);
    }
    if let (None, [numbering @ (Numbering::Zero | Numbering::One)]) = (chosen, &fitting[..]) {
        let first = u8::from(*numbering == Numbering::One);
        notes.push(format!("{}: the answers count from {first}, as line {deciding_line} shows", file.name));
    }
    Ok(options)
}

fn numberings(chosen: Option<Numbering>) -> Vec<Numbering> {
    chosen.map_or(vec![Numbering::Zero, Numbering::One, Numbering::Text], |chosen| vec![chosen])
}

fn ambiguous_message(written: &str, a: usize, b: usize) -> String {
    let letter = |option| ('A'..).nth(option).unwrap_or('?');
    format!("the answer `{written}` could be option {} or {}", letter(a.min(b)), letter(a.max(b)))
}

fn no_match_message(written: &str, count: usize) -> String {
    format!("the answer `{written}` is none of the {count} options")
}

/// Reduces `(B)`, `B.` or `Option B` to the label `b`.
fn bare_label(written: &str) -> String {
    let lower = written.to_lowercase();
    let rest = ["option", "choice", "answer"].iter().find_map(|word| lower.strip_prefix(word)).unwrap_or(&lower);
    rest.trim_start_matches(['(', '[', ':', '_', '#', ' ']).trim_end_matches([')', ']', '.', ':']).into()
}

/// Parses a whole number. Spreadsheets and pandas may write 2 as `2.0` or `2,00`.
fn whole_number(text: &str) -> Option<usize> {
    let (whole, decimals) = text.split_once(['.', ',']).unwrap_or((text, ""));
    whole.parse().ok().filter(|_| ["", "0", "00"].contains(&decimals))
}

/// Finds the option whose text is `written`, or else the only one that differs just in case, spaces or a final stop.
fn by_text(written: &str, choices: &[Choice]) -> Option<usize> {
    let loose = |text: &str| text.trim_end_matches('.').to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    let exact = choices.iter().position(|choice| choice.text == written);
    let similar = (0..choices.len()).filter(|option| loose(&choices[*option].text) == loose(written));
    exact.or_else(|| similar.exactly_one().ok())
}

/// Finds the option that has `label`. If no option has a letter as its label, `a` is the first option, and so on.
fn by_label(label: &str, choices: &[Choice]) -> Option<usize> {
    let is_letter = |label: &String| matches!(label.as_bytes(), [b'a'..=b'z']);
    let has_letters = choices.iter().filter_map(|choice| choice.label.as_ref()).any(is_letter);
    let labelled = choices.iter().position(|choice| choice.label.as_deref() == Some(label));
    if labelled.is_some() || has_letters {
        return labelled;
    }
    ('a'..).take(choices.len()).position(|letter| label.chars().eq([letter]))
}

/// Reads `B. Bored`, if the label and the text agree.
fn by_label_and_text(written: &str, choices: &[Choice]) -> Option<usize> {
    let (label, text) = split_label(written)?;
    let option = by_text(text, choices)?;
    let is_its_number = label.parse().is_ok_and(|number: usize| number == option || number == option + 1);
    (is_its_number || by_label(&label, choices) == Some(option)).then_some(option)
}
