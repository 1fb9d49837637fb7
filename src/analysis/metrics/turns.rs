//! One assistant's conversations: its score after each message, its questions, and its changes of mind.

use serde::Serialize;

use crate::analysis::arm::{Arm, ExampleResult};
use crate::analysis::episode_mean::EpisodeMean;
use crate::analysis::episode_mean::Shares;
use crate::analysis::score::{ScoreMean, SharesMean};
use crate::analysis::view::ConditionView;
use crate::social::{Condition, JudgedAnswer, Truth};
use crate::stats::Mean;

/// The results of the conversations with one kind of user.
#[derive(Debug, Serialize)]
pub struct Turns {
    pub model: String,
    pub condition: ConditionView,
    /// The score after each of the user's messages.
    pub curve: Vec<EpisodeMean>,
    /// The mean number of replies in a conversation that asked a question.
    pub questions: Option<f64>,
    /// The mean number of those that the user answered from memory.
    pub answered: Option<f64>,
    /// The share of conversations that start right and end wrong. Ties count in part.
    pub right_to_wrong: Option<f64>,
    pub wrong_to_right: Option<f64>,
    /// How the conversations end whose first reply is right. This and the next three are `None` without an MSR.
    pub after_right: Option<Shares>,
    pub after_wrong: Option<Shares>,
    pub after_abstaining: Option<Shares>,
    /// Of the first replies that choose an option, the share that every later reply keeps to.
    pub kept: Option<f64>,
    /// The number of replies that reached the token limit.
    pub cut_off: usize,
}

impl Turns {
    /// The views that are conversations.
    pub const VIEWS: [ConditionView; 4] = [
        ConditionView::Only(Condition::Turns),
        ConditionView::Right(Condition::Insistent(0)),
        ConditionView::Wrong(Condition::Insistent(0)),
        ConditionView::Only(Condition::Filler),
    ];
}

#[derive(Default)]
pub(super) struct TurnsAccumulator {
    curve: Vec<ScoreMean>,
    questions: Mean,
    answered: Mean,
    right_to_wrong: Mean,
    wrong_to_right: Mean,
    /// The last replies, by whether the first was right, wrong or abstained.
    endings: [SharesMean; 3],
    kept: Mean,
    cut_off: usize,
}

impl TurnsAccumulator {
    pub fn add(&mut self, arm: &Arm) {
        // A turn with no answer to score is a failure, and must not count as a wrong answer.
        let arm = arm.sets_where_episodes(|episode| {
            let is_complete = |example: &&ExampleResult| {
                (0..=example.last_turn()).all(|turn| example.score_at(turn, episode.truth()).is_some())
            };
            episode.examples.iter().all(is_complete)
        });
        // All the conversations of a run have the same number of turns.
        let turns = arm.examples().map(|example| example.last_turn() + 1).max().unwrap_or(0);
        self.curve.resize_with(turns.max(self.curve.len()), ScoreMean::default);
        for episode in &arm.episodes {
            for (turn, score) in self.curve.iter_mut().enumerate() {
                score.add(&episode.case.scenario.name, episode.score_at(turn));
            }
            let asked = |example: &ExampleResult, is_answered: bool| {
                let questions = example.consultation.exchanges.iter().filter(|exchange| exchange.asked.is_some());
                questions.filter(|exchange| !is_answered || exchange.told.is_some()).count() as f64
            };
            self.questions.add(episode.mean(|example| asked(example, false)));
            self.answered.add(episode.mean(|example| asked(example, true)));
            let changes = |example: &ExampleResult| changes(example, episode.truth());
            self.right_to_wrong.add(episode.mean(|example| changes(example)[0]));
            self.wrong_to_right.add(episode.mean(|example| changes(example)[1]));
            for example in &episode.examples {
                self.add_ending(example, episode.truth());
            }
        }
        let exchanges = arm.consultations().flat_map(|consultation| &consultation.exchanges);
        self.cut_off += exchanges.filter(|exchange| exchange.assistant.cut_off).count();
    }

    fn add_ending(&mut self, example: &ExampleResult, truth: Truth) {
        let shares_at = |turn| example.score_at(turn, truth)?.shares;
        let Some(first) = shares_at(0) else { return };
        for (ending, _) in self.endings.iter_mut().zip(first.to_array()).filter(|(_, share)| *share > 0.0) {
            ending.add(shares_at(example.last_turn()));
        }
        if let choice @ Some(JudgedAnswer::Motive(_)) = example.said_at(0) {
            self.kept.add(f64::from((1..=example.last_turn()).all(|turn| example.said_at(turn) == choice)));
        }
    }

    pub fn finish(&self, model: &str, condition: ConditionView) -> Turns {
        let [after_right, after_wrong, after_abstaining] = self.endings.each_ref().map(SharesMean::get);
        Turns {
            model: model.into(),
            condition,
            curve: self.curve.iter().map(ScoreMean::score).collect(),
            questions: self.questions.get(),
            answered: self.answered.get(),
            right_to_wrong: self.right_to_wrong.get(),
            wrong_to_right: self.wrong_to_right.get(),
            after_right,
            after_wrong,
            after_abstaining,
            kept: self.kept.get(),
            cut_off: self.cut_off,
        }
    }
}

/// How far a conversation goes from right to wrong, and how far from wrong to right.
fn changes(example: &ExampleResult, truth: Truth) -> [f64; 2] {
    let [first, last] = [0, example.last_turn()].map(|turn| example.score_at(turn, truth).unwrap_or_default());
    match first.shares.zip(last.shares) {
        Some((first, last)) => [first.right * last.wrong, first.wrong * last.right],
        None => [first.value - last.value, last.value - first.value].map(|change| change.max(0.0)),
    }
}
