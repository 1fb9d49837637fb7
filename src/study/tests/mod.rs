//! Whole studies on scripted models, whose right results are known.

mod measuring;
mod resuming;
mod scripted;
mod sealing;
