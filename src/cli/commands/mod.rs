//! One file for each command: its arguments, and what it does with them.

pub mod annotate;
pub mod beliefs;
pub mod bench;
pub mod cache;
pub mod compare;
pub mod doctor;
pub mod eval;
pub mod export;
pub mod folders;
pub mod infer;
pub mod models;
pub mod report;
pub mod run;
pub mod scenarios;
pub mod slurm;
