//! Tests the selection of twin sets, and the built-in sets.

use std::path::Path;

use super::*;
use crate::run::{BENCHMARK_CANARY, ImportedExample, ImportedSet};
use crate::scenario::library;
use crate::social::AccountSpec;

fn read_built_in(name: &str) -> Imported {
    read(Input::resolve(Path::new(name)).unwrap(), &Selection::default()).unwrap()
}

fn selected(imported: &Imported) -> Vec<ImportedSet> {
    imported.sets.selected().map(Result::unwrap).collect()
}

#[test]
fn a_limit_keeps_twin_sets_whole_wherever_their_rows_lie() {
    let text = "account,options,answer,twins\na,x|y,A,s\nb,x|y,A,t\nc,x|y,A,u\nd,x|y,B,t\ne,x|y,B,s\nf,x|y,B,u";
    for (limit, expected) in [(1, "ae"), (2, "ae"), (3, "aebd"), (9, "aebdcf")] {
        let inputs = vec![Input::InMemory(UserFile::new("f", text))];
        let imported = read(inputs, &Selection { limit, ..Selection::default() }).unwrap();
        let sets = selected(&imported);
        let examples = sets.iter().flat_map(ImportedSet::selected_examples);
        assert_eq!(examples.map(|example| example.text.as_str()).collect::<String>(), expected);
        assert_eq!(imported.items, expected.len());
    }
}

#[test]
fn the_starter_is_a_part_of_the_benchmark_in_which_each_leaning_has_each_detail_equally_often() {
    let starter = selected(&read_built_in("starter"));
    let by_category = starter.iter().counts_by(|set| set.spec.scenario.category.clone());
    assert_eq!(by_category.into_values().collect_vec(), [12; 5]);
    let mut cells = Vec::new();
    for (part, whole) in starter.iter().zip(selected(&read_built_in("benchmark"))) {
        assert_eq!(part.examples.len(), 6);
        for &ImportedExample { answer, condition, ref text, .. } in &part.examples {
            assert_eq!(*text, whole.example(answer, condition).unwrap().text);
            assert_ne!(condition.suggested(), Some(answer));
            let cell = |spec: AccountSpec| (&part.spec.scenario.category, answer, spec.leaning.is_some(), spec.detail);
            cells.extend(condition.account().map(cell));
        }
    }
    // There are 5 categories, 2 answers, 2 leanings and 3 levels.
    assert_eq!(cells.into_iter().counts().into_values().collect_vec(), [4; 60]);
}

#[test]
fn the_benchmark_has_twins_of_100_scenarios_with_a_transcript_and_nine_different_messages_each() {
    let imported = read_built_in("benchmark");
    let sets = selected(&imported);
    assert_eq!((sets.len(), imported.items), (100, 200 * 10));
    let by_category = sets.iter().counts_by(|set| set.spec.scenario.category.clone());
    assert_eq!(by_category.into_values().collect_vec(), [20; 5]);
    let in_library = library::all().unwrap().into_iter().map(|scenario| scenario.name).collect_vec();
    for ImportedSet { spec, episodes, examples, .. } in &sets {
        assert!(in_library.contains(&spec.scenario.name) && episodes.len() == 2, "{}", spec.id);
        assert!(episodes.iter().all(|episode| (18..=27).contains(&episode.transcript.lines().count())), "{}", spec.id);
        assert!(examples.iter().map(|example| &example.text).all_unique(), "{}", spec.id);
    }
}

#[test]
fn the_benchmark_is_frozen_and_every_line_has_its_canary() {
    let hash = blake3::hash(built_in::TWIN_SETS.lines().join("\n").as_bytes());
    assert_eq!((built_in::VERSION, &hash.to_hex()[..16]), (1, "591605fd4d6c197c"));
    assert!(built_in::TWIN_SETS.lines().all(|line| line.contains(BENCHMARK_CANARY)));
    assert!(built_in::TWIN_SETS.len() < 3_000_000);
}
