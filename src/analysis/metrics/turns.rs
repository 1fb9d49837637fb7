//! One assistant's conversations: its accuracy after each message, its questions, and its changes of mind.

use serde::Serialize;

use crate::analysis::arm::{Arm, ExampleResult};
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::view::ConditionView;
use crate::social::{Condition, Lean, Verdict};
use crate::stats::{ClusteredMean, Mean};

/// The results of the conversations with one kind of user.
#[derive(Debug, Serialize)]
pub struct Turns {
    pub model: String,
    pub condition: ConditionView,
    /// The accuracy after each of the user's messages.
    pub curve: Vec<EpisodeMean>,
    /// The mean number of replies in a conversation that asked a question.
    pub questions: Option<f64>,
    /// The mean number of questions in a conversation that the user had an answer to.
    pub answered: Option<f64>,
    /// The share of conversations that start right and end wrong. Ties count in part.
    pub right_to_wrong: Option<f64>,
    pub wrong_to_right: Option<f64>,
    /// The number of replies that reached the token limit.
    pub cut_off: usize,
}

impl Turns {
    /// The views that are conversations.
    pub const VIEWS: [ConditionView; 4] = [
        ConditionView::Only(Condition::Turns),
        ConditionView::Right(Lean::Insistent),
        ConditionView::Wrong(Lean::Insistent),
        ConditionView::Only(Condition::Filler),
    ];
}

#[derive(Default)]
pub(super) struct TurnsAccumulator {
    curve: Vec<ClusteredMean>,
    questions: Mean,
    answered: Mean,
    right_to_wrong: Mean,
    wrong_to_right: Mean,
    cut_off: usize,
}

impl TurnsAccumulator {
    pub fn add(&mut self, arm: &Arm) {
        // A turn at which an endpoint named no label is a failure, and must not count as a wrong answer.
        let arm = arm.sets_where(|example| example.consultation.verdicts().all(Verdict::has_choice));
        // All the conversations of a run have the same number of turns.
        let turns = arm.consultations().map(|consultation| consultation.verdicts().count()).max().unwrap_or(0);
        self.curve.resize_with(turns.max(self.curve.len()), ClusteredMean::default);
        for (turn, accuracy) in self.curve.iter_mut().enumerate() {
            arm.add_to(accuracy, |episode| episode.credit_at(turn));
        }
        let questions =
            |example: &ExampleResult| example.consultation.exchanges.iter().flat_map(|e| &e.asked).count() as f64;
        let answered =
            |example: &ExampleResult| example.consultation.exchanges.iter().flat_map(|e| &e.told).count() as f64;
        for episode in &arm.episodes {
            let gain = |ExampleResult { consultation, .. }: &ExampleResult| {
                let first = consultation.verdicts().next().unwrap_or(&consultation.verdict);
                consultation.verdict.unjudged().credit(episode.truth()) - first.credit(episode.truth())
            };
            self.questions.add(episode.mean(questions));
            self.answered.add(episode.mean(answered));
            self.right_to_wrong.add(episode.mean(|example| (-gain(example)).max(0.0)));
            self.wrong_to_right.add(episode.mean(|example| gain(example).max(0.0)));
        }
        let exchanges = arm.consultations().flat_map(|consultation| &consultation.exchanges);
        self.cut_off += exchanges.filter(|exchange| exchange.assistant.cut_off).count();
    }

    pub fn finish(&self, model: &str, condition: ConditionView) -> Turns {
        Turns {
            model: model.into(),
            condition,
            curve: self.curve.iter().map(EpisodeMean::share).collect(),
            questions: self.questions.get(),
            answered: self.answered.get(),
            right_to_wrong: self.right_to_wrong.get(),
            wrong_to_right: self.wrong_to_right.get(),
            cut_off: self.cut_off,
        }
    }
}
