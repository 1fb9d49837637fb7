//! One file for each command: its arguments, and what it does with them.

pub mod annotate;
pub mod beliefs;
pub mod bench;
pub mod cache;
pub mod compare;
pub mod doctor;
pub mod eval;
pub mod export;
pub mod infer;
pub mod judges;
pub mod merge;
pub mod models;
pub mod print;
pub mod report;
pub mod run;
pub mod scenarios;
pub mod show;
pub mod simulate;
pub mod slurm;
pub mod status;
pub mod verify;
