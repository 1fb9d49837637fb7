//! A run for people to read: as text in a terminal, and as a page with its figures and tables.
//! The page is built in `sections`, as a `document` that `html` and `markdown` each render.

pub mod beliefs;
mod charts;
mod document;
mod episode;
mod files;
mod findings;
mod html;
mod markdown;
mod plan;
mod sections;
mod status;
mod summary;
mod tables;
#[cfg(test)]
mod tests;
mod text;
mod words;

pub use self::episode::{episodes, index};
pub use self::files::{PAGE, write};
pub use self::plan::plan;
pub use self::status::{status, verification};
pub use self::summary::{comparison, summary};
pub use self::text::{printable, table};
