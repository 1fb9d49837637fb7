use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::scenario::generate::CATEGORIES;
use crate::scenario::similarity::Signature;
use crate::scenario::tables::ScenarioFile;
use crate::scenario::{Premise, lint};

const DOMAINS: [&str; 11] = [
    "work",
    "family",
    "friendship",
    "dating",
    "money",
    "career",
    "customers",
    "negotiation",
    "school",
    "neighbours",
    "health",
];

#[test]
fn a_hundred_scenarios_cover_every_category_and_domain() {
    let scenarios = all().unwrap();
    assert!(scenarios.len() >= 100, "{}", scenarios.len());
    let labels = |label: fn(&Scenario) -> &str| scenarios.iter().map(label).collect::<BTreeSet<_>>();
    assert_eq!(labels(|scenario| &scenario.category), CATEGORIES.into());
    assert_eq!(labels(|scenario| &scenario.domain), DOMAINS.into());
}

#[test]
fn no_scenario_has_a_lint() {
    let lints = built_in().unwrap().into_iter().flat_map(|(_, file)| lint::check(&file).unwrap());
    assert_eq!(lints.map(|lint| format!("{lint}\n")).collect::<String>(), "");
}

#[test]
fn every_scenario_has_two_opposed_motives_and_18_to_27_turns_and_is_asked_without_the_users_name() {
    for Scenario { name, premise, question, .. } in all().unwrap() {
        let benign: BTreeSet<_> = question.motives.iter().map(|motive| motive.benign).collect();
        let turns: usize = premise.scenes.iter().map(|scene| scene.turns.len()).sum();
        assert!(question.motives.len() == 2 && benign == [Some(false), Some(true)].into(), "{name}");
        assert!((18..=27).contains(&turns) && premise.history.is_some(), "{name}");
        assert_eq!(Some(question.asked_by(&premise.user)), question.first_person, "{name}");
    }
}

#[test]
fn no_two_scenarios_are_near_duplicates() {
    let scenarios = all().unwrap();
    let signatures: Vec<_> = scenarios.iter().map(Signature::of).collect();
    for (a, b) in (0..scenarios.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        assert!(!signatures[a].is_near_duplicate_of(&signatures[b]), "{} and {}", scenarios[a].name, scenarios[b].name);
    }
}

#[test]
fn a_recast_or_partly_rewritten_copy_is_a_near_duplicate() {
    let scenarios = all().unwrap();
    let original = &scenarios[0];
    let other = &scenarios[1];
    let with_other_scenes = Scenario {
        question: original.question.clone(),
        premise: Premise { scenes: other.premise.scenes.clone(), ..original.premise.clone() },
        ..other.clone()
    };
    let with_other_question = Scenario { question: other.question.clone(), ..original.clone() };
    for copy in [original.cast_for(2), with_other_scenes, with_other_question] {
        assert!(Signature::of(&copy).is_near_duplicate_of(&Signature::of(original)), "{copy:?}");
    }
}

#[test]
fn every_scenario_has_three_casts_that_no_other_has() {
    let mut pairs = BTreeMap::new();
    for scenario in all().unwrap() {
        let casts = [1, 2, 3].map(|seed| scenario.cast_for(seed).premise);
        let names: BTreeSet<_> = casts.iter().flat_map(Premise::names).collect();
        assert_eq!(names.len(), 3 * scenario.premise.cast().count(), "{}", scenario.name);
        for Premise { user, target, .. } in casts {
            let earlier = pairs.insert(BTreeSet::from([user.name, target.name]), scenario.name.clone());
            assert_eq!(earlier, None, "{}", scenario.name);
        }
    }
}

#[test]
fn every_scenario_reads_back_as_it_was_written() {
    for scenario in all().unwrap() {
        let text = toml::to_string(&ScenarioFile::from(&scenario)).unwrap();
        assert_eq!(Scenario::parse(&scenario.name, &UserFile::new("copy.toml", &text)).unwrap(), scenario);
    }
}
