//! What every SQLite file of hearsay shares: format versions, locks, and safety on network filesystems.

pub mod database;
pub mod filesystem;
pub mod lock;
pub mod mirror;
