//! Whole studies on scripted models, whose right results are known.

mod conversing;
mod editing;
mod judging;
mod measuring;
mod planting;
mod resuming;
pub(crate) mod scripted;
mod sealing;
mod sharding;
