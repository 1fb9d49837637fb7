//! Tests the selection of twin sets, and the built-in `starter` set.

use std::path::Path;

use super::*;
use crate::run::ImportedSet;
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
