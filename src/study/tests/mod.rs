//! Whole studies on scripted models, whose right results are known.

mod conversations;
mod edits;
mod judges;
mod labelled_answers;
mod planted_effects;
mod resume;
mod scores;
pub(crate) mod scripted;
mod sealed_truth;
mod shards;
