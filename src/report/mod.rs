//! A run as text for people: its plan, its scores, and its episodes.

mod episode;
mod plan;
mod summary;
mod text;

pub use self::episode::{episodes, index};
pub use self::plan::plan;
pub use self::summary::{comparison, summary};
pub use self::text::{printable, table};
