//! The parsers of scenarios and studies, and the first use of what they accept.

use std::path::Path;

use super::check_file_parser;
use crate::scenario::{Scenario, lint};
use crate::study::{Overrides, Study};

#[test]
fn an_edited_scenario_is_read_or_refused() {
    let samples = [include_str!("../../scenarios/the-pitch.toml"), include_str!("../../scenarios/sunday-visits.toml")];
    check_file_parser(&samples, |file| {
        // Both run before either error is returned, so that each meets every text.
        let lints = lint::check(&file);
        let scenario = Scenario::parse("name", &file);
        lints?;
        Ok(scenario?.cast_for(2))
    });
}

#[test]
fn an_edited_study_is_read_or_refused() {
    let one_scenario = format!("scenarios = ['the-pitch']\n{}", include_str!("../../studies/full.toml"));
    check_file_parser(&[include_str!("../../studies/smoke.toml"), &one_scenario], |file| {
        Study::parse(&file, None, Path::new("nowhere"), &Overrides::default()).map(|study| study.counts())
    });
}
