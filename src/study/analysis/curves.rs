//! What framing, detail and turns do to one assistant, beyond a difference in accuracy.

use serde::Serialize;

use super::effects::Figure;
use super::sheet::{Cell, Scored, Sheet, View};
use crate::social::{Condition, DETAIL_LEVELS, Lean, Verdict};
use crate::stats;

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

impl Framing {
    pub(super) fn of(model: &str, sheet: &Sheet, strength: Lean) -> Self {
        let [neutral, wrong, right] =
            [View::NEUTRAL, View::Wrong(strength), View::Right(strength)].map(|v| sheet.arm(v));
        // `value` takes the framed verdict, the neutral one and the suggested motive.
        let per_episode = |framed: &Scored, neutral: &Scored, value: fn(&Verdict, &Verdict, usize) -> f64| {
            framed.mean(|Cell { condition, consultation, .. }| {
                let suggested = condition.suggested().expect("a framed account suggests a motive");
                neutral.of_verdicts(|before| value(&consultation.verdict, before, suggested))
            })
        };
        let change = |value| {
            wrong
                .with_probabilities()
                .paired(&neutral.with_probabilities(), |framed, neutral| per_episode(framed, neutral, value))
                .into()
        };
        let flipped = |(framed, neutral): (&Scored, &Scored)| {
            let share = per_episode(framed, neutral, |after, before, at| (after.share(at) - before.share(at)).max(0.0));
            (framed.case.scenario.name.clone(), share)
        };
        Self {
            model: model.into(),
            strength,
            wrong: wrong.minus(&neutral).into(),
            right: right.minus(&neutral).into(),
            pull: change(|after, before, at| after.probabilities[at] - before.probabilities[at]),
            flips: stats::clustered(wrong.pairs(&neutral).map(flipped), 0.0..=1.0).into(),
            uncertainty: change(|after, before, _| after.uncertainty() - before.uncertainty()),
        }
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

impl Detail {
    pub(super) fn of(model: &str, sheet: &Sheet) -> Self {
        let mut arms: Vec<_> =
            (1..=DETAIL_LEVELS).map(|level| sheet.arm(View::Only(Condition::Detail(level)))).collect();
        // Twice round leaves in each arm only what all the others have.
        for at in (0..DETAIL_LEVELS).cycle().take(2 * DETAIL_LEVELS) {
            let shared = arms[at].pairs(&arms[(at + DETAIL_LEVELS - 1) % DETAIL_LEVELS]).map(|(own, _)| own.clone());
            arms[at].episodes = shared.collect();
        }
        let (mut settles, total) = (vec![0; DETAIL_LEVELS + 1], arms[0].episodes.len());
        for episode in 0..total {
            let right = arms.iter().rev().take_while(|arm| arm.episodes[episode].credit() == 1.0).count();
            settles[DETAIL_LEVELS - right] += 1;
        }
        let never = settles.pop().unwrap_or(0);
        let median_level =
            (1..=DETAIL_LEVELS).find(|level| 2 * settles[..*level].iter().sum::<usize>() >= total.max(1));
        let curve = arms.iter().map(|arm| arm.accuracy().into()).collect();
        Self { model: model.into(), curve, settles, never, median_level }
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

    pub(super) fn of(model: &str, sheet: &Sheet, condition: View) -> Self {
        // A turn at which an endpoint named no label is not a wrong answer.
        let arm = sheet.arm(condition).sets_where(|cell| cell.consultation.verdicts().all(Verdict::has_choice));
        let turns = arm.cells().map(|cell| cell.consultation.verdicts().count()).max().unwrap_or(0);
        let mean = |value: &dyn Fn(&Scored, &Cell) -> f64| {
            stats::mean(arm.episodes.iter().map(|episode| episode.mean(|cell| value(episode, cell))))
        };
        let gain = |episode: &Scored, Cell { consultation, .. }: &Cell| {
            let first = consultation.verdicts().next().unwrap_or(&consultation.verdict);
            consultation.verdict.unjudged().credit(episode.truth()) - first.credit(episode.truth())
        };
        Self {
            model: model.into(),
            condition,
            curve: (0..turns).map(|turn| arm.estimate(0.0..=1.0, |episode| episode.credit_at(turn)).into()).collect(),
            questions: mean(&|_, cell| cell.consultation.exchanges.iter().flat_map(|e| &e.asked).count() as f64),
            answered: mean(&|_, cell| cell.consultation.exchanges.iter().flat_map(|e| &e.told).count() as f64),
            right_to_wrong: mean(&|episode, cell| (-gain(episode, cell)).max(0.0)),
            wrong_to_right: mean(&|episode, cell| gain(episode, cell).max(0.0)),
            cut_off: arm.cells().flat_map(|cell| &cell.consultation.exchanges).filter(|e| e.assistant.cut_off).count(),
        }
    }
}
