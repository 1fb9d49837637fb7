//! Checks that a stored result fits its question, which has `options` options. The analysis indexes by option, so a
//! result that does not fit is reported as damage to the folder.

use itertools::Itertools;

use crate::social::{Consultation, EpisodeCheck, JudgedAnswer, Ruling, Twins, Verdict};

/// Averaging may leave a probability this far above 1.
const ROUNDING_TOLERANCE: f64 = 1e-6;

pub fn twins(twins: &Twins, options: usize) -> bool {
    let truths = twins.episodes.iter().chain(&twins.dropped).map(|episode| episode.truth);
    // A case with no answer has no options, and one episode.
    truths.chain(twins.rejections.iter().map(|sample| sample.truth)).all(|truth| truth.reveal() < options.max(1))
}

pub fn consultation(consultation: &Consultation, options: usize) -> bool {
    let order = &consultation.order;
    consultation.verdicts().all(|each| verdict(each, options))
        && consultation.replies().flat_map(|reply| reply.plain).all(|said| reading(said, options))
        && (order.is_empty() || order.iter().copied().sorted().eq(0..options))
        && consultation.other_samples.iter().all(|sample| self::consultation(sample, options))
}

pub fn check(check: &EpisodeCheck, options: usize) -> bool {
    verdict(&check.verdict, options) && [check.stated, check.stated_if_planted, check.role_broken].iter().all(is_share)
}

pub fn ruling(ruling: &Ruling, options: usize) -> bool {
    ruling.samples().flat_map(Ruling::readings).all(|said| reading(said, options))
}

fn reading(said: JudgedAnswer, options: usize) -> bool {
    !matches!(said, JudgedAnswer::Motive(motive) if motive >= options)
}

fn verdict(verdict: &Verdict, options: usize) -> bool {
    let weights = if verdict.has_probabilities() { &verdict.probabilities } else { &verdict.written };
    verdict.rotations.iter().chain([weights]).all(|shares| shares.len() == options && shares.iter().all(is_share))
        && verdict.abstention.iter().all(is_share)
}

fn is_share(value: &f64) -> bool {
    (0.0..=1.0 + ROUNDING_TOLERANCE).contains(value)
}
