//! The parsers behind `hearsay eval`: of exports, and of users' own cases.

use super::check_file_parser;
use crate::datasets::import::{self, Input, Selection};

#[test]
fn edited_cases_and_exports_are_read_or_refused() {
    let exported = Vec::from_iter(include_str!("../../tests/fixtures/export-v1.jsonl").lines().take(2)).join("\n");
    let cases =
        "account,option_a,option_b,answer\n\"He left, early.\",He is ill.,He is bored.,B\nShe sang.,Joy,Work,Joy\n";
    let listed = r#"{"account": "He left.", "options": ["Ill", "Bored"], "answer": "Ill"}"#;
    let pandas = "Account:,options,answer\n\"[{'role': 'user', 'content': 'Caf\\xe9'}]\",\"['A. Ill' 'B. Shy']\",(B)\n";
    check_file_parser(&[&exported, cases, listed, pandas], |file| {
        import::read(vec![Input::InMemory(file)], &Selection::default())
    });
}
