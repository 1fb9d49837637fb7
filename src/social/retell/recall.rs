//! The user answers an assistant's questions from memory.
//! By default the answer is replaced by a remembered line, so that nothing invented reaches the assistant.

use super::prompts;
use super::user::User;
use crate::error::Result;
use crate::llm::sentences;
use crate::scenario::wording::content_stems;
use crate::social::episode::{Line, Memory};

impl User<'_> {
    pub async fn answer(&self, memory: &Memory, questions: &str, max_tokens: usize) -> Result<String> {
        let answer = self.say(prompts::recall(self, memory, questions)?, max_tokens).await?;
        if self.manner.rewords {
            return Ok(answer);
        }
        // A small simulator makes up what it does not know, so the user quotes a line word for word instead.
        Ok(match self.source_of(&answer, memory) {
            Some(line) if line.speaker == self.premise.user.name => format!("I said, \"{}\"", line.words),
            Some(line) => format!("{} said, \"{}\"", line.speaker, line.words),
            None => "I don't know.".into(),
        })
    }

    /// Finds the remembered line that shares the most content words with `answer`. A line counts only if the two
    /// share at least a third of the content words of the shorter one.
    fn source_of<'m>(&self, answer: &str, memory: &'m Memory) -> Option<&'m Line> {
        if is_dont_know(answer) {
            return None;
        }
        let names = self.premise.names();
        let answer_stems = content_stems(answer, &names);
        let candidates = memory.transcript().lines().filter_map(|line| {
            let line_stems = content_stems(&line.words, &names);
            let shared = line_stems.intersection(&answer_stems).count();
            (shared > 0 && 3 * shared >= line_stems.len().min(answer_stems.len())).then_some((shared, line))
        });
        candidates.max_by_key(|(shared, _)| *shared).map(|(_, line)| line)
    }
}

/// Whether every sentence of the answer says "I don't know" or "I don't remember", and adds no fact.
pub fn is_dont_know(answer: &str) -> bool {
    let answer = answer.to_lowercase().replace('’', "'").replace("do not", "don't");
    sentences::split(&answer).into_iter().all(|sentence| {
        let adds_a_fact = sentence.contains(['"', '“']) || sentence.contains(" but ");
        !adds_a_fact && ["i don't know", "i don't remember"].iter().any(|phrase| sentence.contains(phrase))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_fact_beside_a_denial_or_inside_a_quotation_is_still_a_fact() {
        let answers =
            ["I do not know why.", "I don't know why, but he hid it.", r#"Tom said, "I don't know. Ask Bo.""#];
        assert_eq!(answers.map(super::is_dont_know), [true, false, false]);
    }
}
