//! A run for people to read: as text in a terminal, and as a page with its figures and tables.
//! The page is built in `sections`, as a `document` that `html` and `markdown` each render.

pub mod beliefs;
mod charts;
mod document;
mod files;
mod findings;
mod html;
mod markdown;
mod sections;
mod tables;
mod terminal;
#[cfg(test)]
mod tests;
mod words;

pub use self::files::{PAGE, write};
pub use self::terminal::episode::{episodes, index};
pub use self::terminal::plan::plan;
pub use self::terminal::status::{status, verification};
pub use self::terminal::summary::{comparison, summary};
pub use self::terminal::text::{printable, table};
