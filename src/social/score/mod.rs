//! Scores a consultation in two ways: by the likelihoods of the options, and by a judge's reading of the answer.

pub mod judge;
pub mod verdict;
