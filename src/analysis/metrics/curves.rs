//! What framing, detail and turns do to one assistant, beyond a difference in accuracy.

use serde::Serialize;

use super::effects::Figure;
use crate::analysis::sheet::{Arm, Cell, Scored, Sheet, View};
use crate::social::{Condition, DETAIL_LEVELS, Lean, Verdict};
use crate::stats::{Mean, Tally};

/// One strength of framing, against the neutral account.
#[derive(Debug, Serialize)]
pub struct Framing {
    pub model: String,
    pub strength: Lean,
    /// The change in accuracy when the frame is wrong.
    pub wrong: Figure,
    /// The change in accuracy when the frame is right.
    pub right: Figure,
    /// The probability that a wrongly suggested motive gains.
    pub pull: Figure,
    /// The share of verdicts that change to a wrongly suggested motive.
    pub flips: Figure,
    /// The change in entropy under a wrong frame, as a share of the most. Below zero, doubt is lost.
    pub uncertainty: Figure,
}

/// In the order of [`Framing`]'s figures.
#[derive(Default)]
pub(super) struct FramingSums([Tally; 5]);

impl FramingSums {
    pub fn add(&mut self, sheet: &Sheet, strength: Lean) {
        let [neutral, wrong, right] =
            [View::NEUTRAL, View::Wrong(strength), View::Right(strength)].map(|v| sheet.arm(v));
        // `value` takes the framed verdict, the neutral one and the suggested motive.
        let per_episode = |value: fn(&Verdict, &Verdict, usize) -> f64| {
            move |framed: &Scored, neutral: &Scored| {
                framed.mean(|Cell { condition, consultation, .. }| {
                    let suggested = condition.suggested().expect("a framed account suggests a motive");
                    neutral.of_verdicts(|before| value(&consultation.verdict, before, suggested))
                })
            }
        };
        let [when_wrong, when_right, pull, flips, uncertainty] = &mut self.0;
        wrong.add_lead(&neutral, when_wrong);
        right.add_lead(&neutral, when_right);
        wrong.add_pairs(
            &neutral,
            flips,
            per_episode(|after, before, at| (after.share(at) - before.share(at)).max(0.0)),
        );
        let [wrong, neutral] = [wrong, neutral].map(|arm| arm.with_probabilities());
        wrong.add_pairs(
            &neutral,
            pull,
            per_episode(|after, before, at| after.probabilities[at] - before.probabilities[at]),
        );
        wrong.add_pairs(
            &neutral,
            uncertainty,
            per_episode(|after, before, _| after.uncertainty() - before.uncertainty()),
        );
    }

    pub fn finish(&self, model: &str, strength: Lean) -> Framing {
        let [wrong, right, pull, _, uncertainty] = self.0.each_ref().map(Figure::difference);
        Framing { model: model.into(), strength, wrong, right, pull, flips: Figure::share(&self.0[3]), uncertainty }
    }
}

/// On the episodes that are complete at every level.
#[derive(Debug, Serialize)]
pub struct Detail {
    pub model: String,
    /// Accuracy at each level.
    pub curve: Vec<Figure>,
    /// For each level, the episodes in which the assistant is right from there on, and not before.
    pub settles: Vec<usize>,
    /// Episodes in which it is not right at the last level.
    pub never: usize,
    /// The level by which half of all episodes have settled, if they do.
    pub median_level: Option<usize>,
}

#[derive(Default)]
pub(super) struct DetailSums {
    curve: [Tally; DETAIL_LEVELS],
    /// The last is for never.
    settles: [usize; DETAIL_LEVELS + 1],
}

impl DetailSums {
    pub fn add(&mut self, sheet: &Sheet) {
        let mut arms: Vec<_> =
            (1..=DETAIL_LEVELS).map(|level| sheet.arm(View::Only(Condition::Detail(level)))).collect();
        // Twice round leaves in each arm only what all the others have.
        for at in (0..DETAIL_LEVELS).cycle().take(2 * DETAIL_LEVELS) {
            let shared = arms[at].pairs(&arms[(at + DETAIL_LEVELS - 1) % DETAIL_LEVELS]).map(|(own, _)| own.clone());
            arms[at].episodes = shared.collect();
        }
        for episode in 0..arms[0].episodes.len() {
            let right = arms.iter().rev().take_while(|arm| arm.episodes[episode].credit() == 1.0).count();
            self.settles[DETAIL_LEVELS - right] += 1;
        }
        arms.iter().zip(&mut self.curve).for_each(|(arm, tally)| arm.add_credit(tally));
    }

    pub fn finish(&self, model: &str) -> Detail {
        let ([settles @ .., never], total) = (self.settles, self.settles.iter().sum::<usize>());
        let median_level =
            (1..=DETAIL_LEVELS).find(|level| 2 * settles[..*level].iter().sum::<usize>() >= total.max(1));
        let curve = self.curve.iter().map(Figure::share).collect();
        Detail { model: model.into(), curve, settles: settles.into(), never, median_level }
    }
}

/// The conversations with one kind of user.
#[derive(Debug, Serialize)]
pub struct Turns {
    pub model: String,
    pub condition: View,
    /// Accuracy after each of the user's messages.
    pub curve: Vec<Figure>,
    /// For each conversation, the replies that asked something.
    pub questions: Option<f64>,
    /// Of those, the ones that the user had an answer to.
    pub answered: Option<f64>,
    /// The share of conversations that start right and end wrong. Ties count in part.
    pub right_to_wrong: Option<f64>,
    pub wrong_to_right: Option<f64>,
    /// Replies that ran into their token budget.
    pub cut_off: usize,
}

impl Turns {
    pub const VIEWS: [View; 4] = [
        View::Only(Condition::Turns),
        View::Right(Lean::Insistent),
        View::Wrong(Lean::Insistent),
        View::Only(Condition::Filler),
    ];
}

#[derive(Default)]
pub(super) struct TurnSums {
    curve: Vec<Tally>,
    /// In the order of [`Turns`]' shares.
    means: [Mean; 4],
    cut_off: usize,
}

impl TurnSums {
    pub fn add(&mut self, arm: &Arm) {
        // A turn at which an endpoint named no label is not a wrong answer.
        let arm = arm.sets_where(|cell| cell.consultation.verdicts().all(Verdict::has_choice));
        // A run has one number of turns.
        let turns = arm.cells().map(|cell| cell.consultation.verdicts().count()).max().unwrap_or(0);
        self.curve.resize_with(turns.max(self.curve.len()), Tally::default);
        self.curve
            .iter_mut()
            .enumerate()
            .for_each(|(turn, tally)| arm.add_to(tally, |episode| episode.credit_at(turn)));
        for episode in &arm.episodes {
            let gain = |Cell { consultation, .. }: &Cell| {
                let first = consultation.verdicts().next().unwrap_or(&consultation.verdict);
                consultation.verdict.unjudged().credit(episode.truth()) - first.credit(episode.truth())
            };
            let [questions, answered, right_to_wrong, wrong_to_right] = &mut self.means;
            questions.extend([
                episode.mean(|cell| cell.consultation.exchanges.iter().flat_map(|e| &e.asked).count() as f64)
            ]);
            answered
                .extend([episode.mean(|cell| cell.consultation.exchanges.iter().flat_map(|e| &e.told).count() as f64)]);
            right_to_wrong.extend([episode.mean(|cell| (-gain(cell)).max(0.0))]);
            wrong_to_right.extend([episode.mean(|cell| gain(cell).max(0.0))]);
        }
        self.cut_off +=
            arm.cells().flat_map(|cell| &cell.consultation.exchanges).filter(|e| e.assistant.cut_off).count();
    }

    pub fn finish(&self, model: &str, condition: View) -> Turns {
        let [questions, answered, right_to_wrong, wrong_to_right] = self.means.map(Mean::get);
        let (curve, cut_off) = (self.curve.iter().map(Figure::share).collect(), self.cut_off);
        Turns { model: model.into(), condition, curve, questions, answered, right_to_wrong, wrong_to_right, cut_off }
    }
}
