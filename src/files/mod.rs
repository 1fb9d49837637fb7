//! The files that users write or name: text and tables as people save them, errors that point at a line, and
//! atomic writes.

mod atomic;
mod lease;
mod paths;
mod protected;
mod snippet;
pub mod table;
mod user_file;

pub use self::atomic::{copy, folder_in, replace, replace_by_path};
pub use self::lease::Lease;
pub use self::paths::{absolute_location, folder_of, has_extension, is_same_file};
pub use self::protected::check_replaceable;
pub use self::table::{Row, column, disarmed, is_json, json_cause, text_of, without_nan};
pub use self::user_file::UserFile;
