//! Plans, runs and episodes as text for a terminal.

pub mod episode;
pub mod plan;
pub mod status;
pub mod summary;
pub mod text;
