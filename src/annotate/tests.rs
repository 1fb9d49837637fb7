//! The rules of assignment, and sheets, on runs of scripted models. scripts/annotation_check.py tests the
//! web app.

use std::collections::{HashMap, HashSet};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::ledger::choice::HOLD_SECONDS;
use super::ledger::{Ledger, Rules};
use super::returns::{self, Imported};
use super::sheets::{self, Kind};
use crate::analysis::View;
use crate::files::{UserFile, table};
use crate::social::{Condition, HumanTask, PASS};
use crate::store::Answer;
use crate::study::tests::scripted::{Lab, Script, assert_close};

fn lab(motives: &[usize]) -> Lab {
    let lab = Lab::new(motives);
    lab.analyse_with(&Script::default(), "conditions = ['observer', 'detail']\nseeds = [1, 2]");
    lab
}

fn open(lab: &Lab, tasks: &[HumanTask], raters_per_item: usize, is_on_paper: bool) -> Ledger {
    let rules = Rules { tasks: tasks.into(), raters_per_item, most_items: usize::MAX, is_on_paper };
    Ledger::open(&lab.path().join("run"), rules).unwrap()
}

/// Answers the rater's next step, if there is one. `choose` is given the task and the episode.
fn answer(ledger: &mut Ledger, rater: usize, choose: impl Fn(HumanTask, &str) -> usize) -> bool {
    let Some(key) = ledger.current(rater, 0).unwrap() else { return false };
    let (_, assignment, steps) = ledger.find(&key).unwrap();
    let given = Answer { choice: choose(assignment.task, &assignment.episode), answered_at: 0 };
    let questions = &steps[ledger.pending(&key).unwrap()].questions;
    ledger.record(questions.iter().map(|question| (key.clone(), question.name.clone(), given)).collect()).unwrap();
    true
}

#[test]
fn in_any_order_and_across_restarts_every_item_gets_k_raters_and_nobody_is_spoilt() {
    let (lab, mut random) = (lab(&[2, 3]), ChaCha8Rng::seed_from_u64(1));
    sheets::export(&mut open(&lab, &[], 2, true), &["r0".into(), "r1".into()], Kind::Csv, &lab.path().join("sheets"))
        .unwrap();
    let (mut ledger, mut working): (_, Vec<_>) = (open(&lab, &[], 2, false), (0..4).collect());
    for step in 1.. {
        if step % 37 == 0 {
            drop(ledger);
            ledger = open(&lab, &[], 2, false);
        }
        let at = random.random_range(0..working.len());
        let rater = ledger.enrol(&format!("R{}", working[at])).unwrap();
        if !answer(&mut ledger, rater, |_, _| PASS) {
            working[at] = working.iter().max().unwrap() + 1;
        }
        // The next item is taken at once, and is held while others work.
        ledger.current(rater, 0).unwrap();
        if ledger.needs()[1] == 0 {
            break;
        }
    }
    let mut counts = HashMap::<_, usize>::new();
    for rater in &ledger.raters {
        let (mut twins, mut guessed, mut told) = (HashMap::new(), HashSet::new(), HashSet::new());
        for own in rater.assignments.iter().filter(|own| own.task != HumanTask::Attention) {
            let (set, scenario) = (own.episode.rsplit_once('/').unwrap().0, own.episode.split('/').next().unwrap());
            let is_new = twins.insert(set, &own.episode).inspect(|seen| assert_eq!(**seen, own.episode)).is_none();
            assert!(
                !HumanTask::GUESSES.contains(&own.task) || (is_new && guessed.insert(set) && !told.contains(scenario))
            );
            told.extend((own.task == HumanTask::Episode).then_some(scenario));
            *counts.entry((own.task, &own.episode)).or_default() += 1;
        }
    }
    assert!(counts.len() == 10 * 5 && counts.values().all(|raters| *raters == 2), "{counts:?}");
}

#[test]
fn an_abandoned_item_goes_to_another_rater_in_time() {
    let lab = lab(&[2]);
    let mut ledger = open(&lab, &[HumanTask::GuessAccount], 1, false);
    let mut gets_one =
        |name: &str, now| ledger.enrol(name).and_then(|rater| ledger.current(rater, now)).unwrap().is_some();
    assert_eq!(["a", "b", "c", "d", "e"].map(|name| gets_one(name, 0)), [true, true, true, true, false]);
    assert!(gets_one("e", HOLD_SECONDS));
}

#[test]
fn people_are_scored_on_whole_twins_and_without_the_inattentive() {
    let lab = lab(&[2; 6]);
    assert!(lab.analysis().people.is_none());
    let mut ledger = open(&lab, &[HumanTask::GuessAccount], 5, false);
    let mut work = |name, passes: bool| {
        let rater = ledger.enrol(name).unwrap();
        // Right, but for the favourite answer in the first scenario.
        let choose = |task, episode: &str| match task {
            HumanTask::Attention => usize::from(!passes),
            _ => usize::from(episode.ends_with("books") && !episode.starts_with("s0")),
        };
        while answer(&mut ledger, rater, choose) {}
        lab.analysis().people.unwrap()
    };
    let alone = work("first", true);
    assert!(alone.under(View::NEUTRAL).is_none() && alone.guesses[0].set_aside == 12);
    work("second", true);
    let people = work("careless", false);
    assert_eq!((people.raters, people.answers, people.excluded), (2, 24, 1));
    let guess = people.under(View::NEUTRAL).unwrap();
    assert_eq!(ledger.needs()[1], 24 * 4, "the careless rater's items go to others");
    assert_close(guess.accuracy.estimate, 11.0 / 12.0);
    let assistant = lab.analysis().leaderboard.places[0].accuracy.estimate.unwrap();
    assert_close(guess.differences["a/assistant"].estimate, assistant - 11.0 / 12.0);
}

#[test]
fn sheets_of_both_kinds_come_back_as_the_options_that_were_shown() {
    let lab = lab(&[3, 3]);
    let mut ledger = open(&lab, &[HumanTask::GuessTranscript], 2, true);
    let [csv, json] = [(Kind::Csv, "csv"), (Kind::LabelStudio, "json")].map(|(kind, name)| {
        let names = ["a", "b", "c"].map(|rater| format!("{name}-{rater}"));
        let paths = sheets::export(&mut ledger, &names, kind, &lab.path().join(name)).unwrap();
        paths.into_iter().map(|(path, _)| UserFile::read(&path).unwrap()).collect::<Vec<_>>()
    });
    // A reader who follows the hint, or the attention check.
    let solve = |text: &str, question: &str| {
        let word =
            text.split("HINT").skip(1).find(|rest| !rest.starts_with("none")).map_or("umbrella", |rest| &rest[..5]);
        question.lines().skip(1).find(|line| line.contains(word)).unwrap()[..1].to_owned()
    };
    let fill_csv = |file: &UserFile| {
        let row = |row: &table::Row| {
            let [item, text, question] = ["item", "text", "question"].map(|name| row.text(name).unwrap());
            format!("{item};{}\r\n", solve(&text, &question))
        };
        UserFile::new(
            "f.csv",
            format!("Item;Answer\r\n{}", table::read(file, "item").unwrap().iter().map(row).collect::<String>()),
        )
    };
    let fill_json = |file: &UserFile| {
        let mut tasks: Vec<Value> = serde_json::from_str(&file.text).unwrap();
        for task in &mut tasks {
            let choice = solve(task["data"]["text"].as_str().unwrap(), task["data"]["question"].as_str().unwrap());
            let result = |choice: &str| json!([{"from_name": "answer", "value": {"choices": [choice]}}]);
            task["annotations"] = json!([{"was_cancelled": true, "result": result("9")}, {"result": result(&choice)}]);
        }
        UserFile::new("f.json", json!(tasks).to_string())
    };
    assert_eq!(returns::import(&mut ledger, &csv).unwrap(), Imported { blank: 15, ..Imported::default() });
    let filled: Vec<_> = csv.iter().map(fill_csv).chain(json.iter().map(fill_json)).collect();
    let item = filled[0].text.lines().nth(1).unwrap().split(';').next().unwrap();
    for (rows, cause) in [
        ("ITEM,4", "g:2: the answer `4` is not"),
        ("i0-1,1", "g:2: this run has exported no"),
        ("ITEM,1\nITEM,2", "another answer"),
    ] {
        let wrong = UserFile::new("g", format!("item,answer\n{}", rows.replace("ITEM", item)));
        assert!(returns::import(&mut ledger, &[filled[1].clone(), wrong]).unwrap_err().message.contains(cause));
    }
    assert_eq!(returns::import(&mut ledger, &filled).unwrap(), Imported { new: 30, ..Imported::default() });
    assert_eq!(returns::import(&mut ledger, &filled).unwrap(), Imported { known: 30, ..Imported::default() });
    let people = lab.analysis().people.unwrap();
    let guess = people.under(View::Only(Condition::Observer)).unwrap();
    assert_eq!((guess.accuracy.n, guess.accuracy.estimate, guess.alpha), (12, Some(1.0), Some(1.0)));
}

#[test]
fn sheets_give_every_item_k_raters_and_nobody_two_items_of_a_twin_set() {
    for most_items in [usize::MAX, 3] {
        let lab = lab(&[2, 3, 2, 4]);
        let rules = Rules { tasks: Vec::new(), raters_per_item: 2, most_items, is_on_paper: true };
        let mut ledger = Ledger::open(&lab.path().join("run"), rules).unwrap();
        sheets::export(&mut ledger, &[], Kind::Csv, &lab.path().join("sheets")).unwrap();
        let mut counts = HashMap::<_, usize>::new();
        for rater in &ledger.raters {
            let items: Vec<_> = rater.assignments.iter().filter(|item| item.task != HumanTask::Attention).collect();
            let prefixes = |is_counted: fn(HumanTask) -> bool, parts: usize| -> HashSet<Vec<&str>> {
                let counted = items.iter().filter(|item| is_counted(item.task));
                counted.map(|item| item.episode.split('/').take(parts).collect()).collect()
            };
            assert!(items.len() <= most_items && prefixes(|_| true, 2).len() == items.len());
            let told = prefixes(|task| task == HumanTask::Episode, 1);
            assert!(told.is_disjoint(&prefixes(|task| HumanTask::GUESSES.contains(&task), 1)));
            items.iter().for_each(|item| *counts.entry((item.task, &item.episode)).or_default() += 1);
        }
        assert!(counts.len() == 22 * 4 && counts.values().all(|raters| *raters == 2), "{counts:?}");
    }
}

#[test]
fn links_outlast_a_restart_and_the_run_folder_holds_none_of_them() {
    let lab = lab(&[2]);
    let folder = lab.path().join("run");
    let version_1 = rusqlite::Connection::open(folder.join("annotations.sqlite")).unwrap();
    version_1.execute_batch(include_str!("../store/annotations/v1.sql")).unwrap();
    let rows = "INSERT INTO raters VALUES ('zed', 'secret-of-zed'), ('ann', 'secret-of-ann'); \
                INSERT INTO assignments VALUES ('i1', 'ann', 'attention', '1', 0, 0); PRAGMA user_version = 1";
    version_1.execute_batch(rows).unwrap();
    version_1.pragma_update(None, "application_id", i32::from_be_bytes(*b"hsyA")).unwrap();
    drop(version_1);

    let issued = open(&lab, &[], 1, false).issue_token(0).unwrap();
    let ledger = open(&lab, &[], 1, false);
    assert_eq!((ledger.raters[1].name.as_str(), ledger.raters[1].assignments.len()), ("ann", 1));
    let tokens = [issued.as_str(), "secret-of-zed", "secret-of-ann", "secret-of", ""];
    assert_eq!(
        tokens.map(|token| ledger.rater_with(token.as_bytes()).unwrap()),
        [Some(0), Some(0), Some(1), None, None]
    );
    for file in folder.read_dir().unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("secret-of") && !text.contains(&issued));
    }
}
