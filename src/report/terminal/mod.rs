//! Formats plans, runs and episodes as text for a terminal. Each function returns a string, which `cli` prints.
//! `text` has the tables and the wrapping that the others share.

pub mod case;
pub mod episode;
pub mod plan;
pub mod status;
pub mod summary;
pub mod text;
