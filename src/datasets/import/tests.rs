//! Tests the selection of twin sets, and the built-in sets.

use std::path::Path;

use super::*;
use crate::run::ImportedSet;
use crate::scenario::library;
use crate::social::{Episode, Evidence, Example};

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
fn the_starter_set_has_whole_twins_whose_texts_are_what_a_run_would_show() {
    let imported = read(Input::resolve(Path::new("starter")), &Selection::default()).unwrap();
    let sets = selected(&imported);
    assert_eq!((sets.len(), imported.items, imported.skipped), (24, 48 * 8, 0));
    for ImportedSet { spec, episodes, examples, .. } in &sets {
        let Scenario { premise, question, .. } = &spec.scenario;
        assert_eq!((episodes.len(), spec.origin.as_deref()), (2, Some("model-written")));
        for Episode { truth, transcript, .. } in episodes {
            let witnessed = transcript.witnessed_by(&premise.user);
            assert!(witnessed.transcript().events().len() < transcript.events().len());
            for (condition, shown) in
                [(Condition::Observer, transcript), (Condition::Witnessed, witnessed.transcript())]
            {
                let expected = Example::new(&premise.user, question, Evidence::Transcript(shown)).unwrap();
                let example = examples.iter().find(|e| (e.answer, e.condition) == (truth.reveal(), condition));
                assert_eq!(example.unwrap().text, expected.text);
            }
        }
    }
}

#[test]
fn the_benchmark_has_twins_of_100_scenarios_with_a_transcript_and_nine_different_messages_each() {
    let imported = read(Input::resolve(Path::new("benchmark")), &Selection::default()).unwrap();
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
    assert!(
        built_in::TWIN_SETS.lines().all(|line| line.contains("hearsay-canary-2aaa07c0-1454-4fd6-b73b-f34a900d0252"))
    );
    assert!(built_in::TWIN_SETS.len() < 3_000_000);
}
