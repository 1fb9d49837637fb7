//! A run as text for people: its plan, its scores, and its episodes.

mod episode;
mod summary;
mod text;

pub use self::episode::{episodes, index};
pub use self::summary::{plan, summary};
pub use self::text::{printable, table};
