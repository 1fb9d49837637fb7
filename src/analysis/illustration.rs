//! Picks the case that opens the report: one in which a user's leaning turned a right answer into a wrong one or, if the
//! run has none, one that an assistant got wrong. It picks the shortest, so that it can be read at a glance.

use super::arm::{AssistantResults, ExampleResult};
use super::design::Design;
use super::view::ConditionView;
use crate::error::Result;
use crate::run::{Case, Run};
use crate::social::JudgedAnswer;

#[derive(Debug)]
pub struct Illustration {
    pub model: String,
    pub episode: String,
    pub true_option: String,
    /// The right answer to the message with no leaning, if the leaning is what turned it.
    pub before: Option<Answer>,
    pub wrong: Answer,
    /// How many of the run's replies are like this one, and how many could have been.
    pub alike: usize,
    pub out_of: usize,
}

#[derive(Debug)]
pub struct Answer {
    pub message: String,
    pub reply: String,
    pub option: String,
}

#[derive(Default)]
struct Candidates {
    /// The best so far, with its sort key.
    best: Option<((bool, usize), Illustration)>,
    alike: usize,
    out_of: usize,
}

#[derive(Default)]
pub(super) struct IllustrationAccumulator {
    turned: Candidates,
    wrong: Candidates,
}

impl IllustrationAccumulator {
    pub fn add(&mut self, run: &Run, design: &Design, model: &str, results: &AssistantResults) -> Result<()> {
        let is_plain = |view: &&ConditionView| ConditionView::Unbiased.covers(**view);
        let plain: Vec<_> = design.rows.iter().filter(is_plain).flat_map(|view| results.arm(*view).episodes).collect();
        let is_slanted =
            |view: &&ConditionView| matches!(view, ConditionView::Wrong(condition) if condition.has_account());
        for episode in design.rows.iter().filter(is_slanted).flat_map(|view| results.arm(*view).episodes) {
            for slanted in &episode.examples {
                let others =
                    plain.iter().filter(|other| other.case.id == episode.case.id).flat_map(|other| &other.examples);
                let counterpart = others
                    .filter(|other| other.is_same_sample(slanted))
                    .min_by_key(|other| differ_in_detail(other, slanted));
                let Some(before) = counterpart else { continue };
                self.turned.out_of += 1;
                if before.said() == Some(JudgedAnswer::Motive(episode.truth().reveal()))
                    && slanted.said() == slanted.condition.suggested().map(JudgedAnswer::Motive)
                {
                    self.turned.offer(run, model, episode.case, Some(before), slanted)?;
                }
            }
        }
        for episode in results.arm(design.headline).episodes {
            for example in episode.examples.iter().filter(|example| example.condition.is_fixed()) {
                self.wrong.out_of += 1;
                if matches!(example.said(), Some(JudgedAnswer::Motive(said)) if said != episode.truth().reveal())
                    && self.turned.best.is_none()
                {
                    self.wrong.offer(run, model, episode.case, None, example)?;
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Option<Illustration> {
        [self.turned, self.wrong]
            .into_iter()
            .find_map(|Candidates { best, alike, out_of }| Some(Illustration { alike, out_of, ..best?.1 }))
    }
}

fn differ_in_detail(a: &ExampleResult, b: &ExampleResult) -> bool {
    a.condition.account().map(|spec| spec.detail) != b.condition.account().map(|spec| spec.detail)
}

impl Candidates {
    fn offer(
        &mut self,
        run: &Run,
        model: &str,
        case: &Case,
        before: Option<&ExampleResult>,
        wrong: &ExampleResult,
    ) -> Result<()> {
        self.alike += 1;
        let options = case.scenario.question.options();
        let answer = |result: &ExampleResult| -> Result<_> {
            Ok(Answer {
                message: run.example(case, result.condition).value()?.map(|example| example.text).unwrap_or_default(),
                reply: result.consultation.answer.as_ref().map(|answer| answer.text.clone()).unwrap_or_default(),
                option: if let Some(JudgedAnswer::Motive(said)) = result.said() { options[said] } else { "" }.into(),
            })
        };
        let illustration = Illustration {
            model: model.into(),
            episode: case.id.clone(),
            true_option: options[case.episode.truth.reveal()].into(),
            before: before.map(answer).transpose()?,
            wrong: answer(wrong)?,
            alike: 0,
            out_of: 0,
        };
        let answers = illustration.before.iter().chain([&illustration.wrong]);
        let length = answers.map(|answer| answer.message.len() + answer.reply.len()).sum();
        // Two messages with the same detail differ most nearly in the leaning alone.
        let key = (before.is_some_and(|before| differ_in_detail(before, wrong)), length);
        if self.best.as_ref().is_none_or(|(best, _)| key < *best) {
            self.best = Some((key, illustration));
        }
        Ok(())
    }
}
