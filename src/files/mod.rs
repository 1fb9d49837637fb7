//! Reads the files that users write, and writes the ones that they name.
//!
//! Start at `user_file.rs`: every text input becomes a [`UserFile`], which also makes the errors that point at a line.
//! `toml_file.rs` parses such a file, and `table/` reads it as rows with named columns.
//! Outputs go through [`replace`] in `atomic.rs`, which refuses
//! the files that `protected.rs` recognises. `lease.rs` is a lock for file systems that have none.

mod atomic;
mod lease;
mod paths;
mod protected;
mod snippet;
pub mod table;
mod toml_file;
mod user_file;

pub use self::atomic::{copy, private_temp_dir_in, replace, replace_by_path};
pub use self::lease::Lease;
pub use self::paths::{absolute_location, folder_of, has_extension, is_same_file};
pub use self::protected::check_replaceable;
pub use self::table::{Row, column, describe_json_error, escape_formula, is_json, text_of, without_nan};
pub use self::user_file::{MAX_ERRORS, UserFile};
