//! Tests of the rules of assignment and of sheets, on runs of scripted models. The web app is tested by
//! tests/python/web/annotation_app.py.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::import::{self, Imported};
use super::items::Items;
use super::ledger::selection::HOLD_SECONDS;
use super::ledger::{AssignedItem, Ledger, Medium, Rules};
use super::sheets::{self, SheetFormat};
use crate::analysis::{ConditionView, Shares};
use crate::files::{UserFile, table};
use crate::run::Run;
use crate::social::{Condition, HumanTask, Lean, PASS};
use crate::store::Answer;
use crate::study::tests::scripted::{Fixture, Script, assert_close};

fn fixture(motives: &[usize]) -> Fixture {
    let fixture = Fixture::new(motives);
    fixture.analyse_with(&Script::default(), "conditions = ['observer', 'detail']\nseeds = [1, 2]");
    fixture
}

fn open(fixture: &Fixture, tasks: &[HumanTask], raters_per_item: usize, medium: Medium) -> Ledger {
    let rules = Rules { tasks: tasks.into(), raters_per_item, max_items_per_rater: usize::MAX, medium };
    Ledger::open(&fixture.path().join("run"), rules).unwrap()
}

/// Answers the rater's next step, if there is one. `choose` is given the task and the episode.
fn answer(ledger: &mut Ledger, rater: usize, choose: impl Fn(HumanTask, &str) -> usize) -> bool {
    let Some(key) = ledger.current_or_assign(rater, 0).unwrap() else { return false };
    let AssignedItem { assignment, steps, .. } = ledger.find(&key).unwrap();
    let given = Answer { choice: choose(assignment.task, &assignment.episode), answered_at: 0 };
    let questions = &steps[ledger.pending_step(&key).unwrap()].questions;
    ledger.record(questions.iter().map(|question| (key.clone(), question.name.clone(), given)).collect()).unwrap();
    true
}

#[test]
fn in_any_order_and_across_restarts_every_item_gets_k_raters_and_no_rater_knows_an_answer_beforehand() {
    let fixture = fixture(&[2, 3]);
    let mut random = ChaCha8Rng::seed_from_u64(1);
    sheets::export(
        &mut open(&fixture, &[], 2, Medium::Sheets),
        &["r0".into(), "r1".into()],
        SheetFormat::Csv,
        &fixture.path().join("sheets"),
    )
    .unwrap();
    let mut ledger = open(&fixture, &[], 2, Medium::Browser);
    let mut working: Vec<_> = (0..4).collect();
    for step in 1.. {
        if step % 37 == 0 {
            drop(ledger);
            ledger = open(&fixture, &[], 2, Medium::Browser);
        }
        let at = random.random_range(0..working.len());
        let rater = ledger.enrol(&format!("R{}", working[at])).unwrap();
        if !answer(&mut ledger, rater, |_, _| PASS) {
            working[at] = working.iter().max().unwrap() + 1;
        }
        // The next item is taken at once, and is held while others work.
        ledger.current_or_assign(rater, 0).unwrap();
        if ledger.workload().missing_ratings == 0 {
            break;
        }
    }
    let mut counts = HashMap::<_, usize>::new();
    for rater in &ledger.raters {
        let mut twins = HashMap::new();
        let mut guessed = HashSet::new();
        let mut told = HashSet::new();
        for assignment in rater.assignments.iter().filter(|assignment| assignment.task != HumanTask::Attention) {
            let set = assignment.episode.rsplit_once('/').unwrap().0;
            let scenario = assignment.episode.split('/').next().unwrap();
            let earlier = twins.insert(set, &assignment.episode);
            assert!(earlier.is_none_or(|earlier| *earlier == assignment.episode));
            if HumanTask::GUESSES.contains(&assignment.task) {
                assert!(earlier.is_none() && guessed.insert(set) && !told.contains(scenario));
            } else if assignment.task == HumanTask::Episode {
                told.insert(scenario);
            }
            *counts.entry((assignment.task, &assignment.episode)).or_default() += 1;
        }
    }
    assert!(counts.len() == 10 * 5 && counts.values().all(|raters| *raters == 2), "{counts:?}");
}

#[test]
fn an_abandoned_item_goes_to_another_rater_in_time() {
    let fixture = fixture(&[2]);
    let mut ledger = open(&fixture, &[HumanTask::GuessAccount], 1, Medium::Browser);
    let mut gets_one =
        |name: &str, now| ledger.enrol(name).and_then(|rater| ledger.current_or_assign(rater, now)).unwrap().is_some();
    assert_eq!(["a", "b", "c", "d", "e"].map(|name| gets_one(name, 0)), [true, true, true, true, false]);
    assert!(gets_one("e", HOLD_SECONDS));
}

#[test]
fn people_are_scored_on_whole_twins_and_without_the_inattentive() {
    let fixture = fixture(&[2; 6]);
    assert!(fixture.analysis().people.is_none());
    let mut ledger = open(&fixture, &[HumanTask::GuessAccount], 5, Medium::Browser);
    let mut work = |name, passes: bool| {
        let rater = ledger.enrol(name).unwrap();
        // The rater is right, except that in the first scenario they always choose the first option.
        let choose = |task, episode: &str| match task {
            HumanTask::Attention => usize::from(!passes),
            _ => usize::from(episode.ends_with("books") && !episode.starts_with("s0")),
        };
        while answer(&mut ledger, rater, choose) {}
        fixture.analysis().people.unwrap()
    };
    let alone = work("first", true);
    assert!(alone.under(ConditionView::NEUTRAL).is_none() && alone.guesses[0].set_aside == 12);
    work("second", true);
    let people = work("careless", false);
    assert_eq!((people.raters, people.answers, people.excluded), (2, 24, 1));
    let guess = people.under(ConditionView::NEUTRAL).unwrap();
    assert_eq!(ledger.workload().missing_ratings, 24 * 4, "the careless rater's items go to others");
    assert_close(guess.score.estimate, 11.0 / 12.0);
    let assistant = fixture.analysis().leaderboard.places[0].score.estimate.unwrap();
    assert_close(guess.differences["a/assistant"].estimate, assistant - 11.0 / 12.0);
}

#[test]
fn people_are_scored_by_their_majority_and_a_tie_or_not_knowing_abstains() {
    let fixture = Fixture::new(&[2; 4]);
    fixture.analyse_with(&Script::default(), "conditions = ['leaning']");
    let mut ledger = open(&fixture, &[HumanTask::GuessAccount, HumanTask::GuessLeaning], 3, Medium::Browser);
    let votes = RefCell::new(HashMap::<_, usize>::new());
    // On the neutral account all are right. On the one that leans, each scenario has its own three votes.
    let choose = |task, episode: &str| {
        let right = usize::from(episode.ends_with("books"));
        let [wrong, dont_know] = [1 - right, 2];
        let by_scenario =
            [[right, right, wrong], [wrong, wrong, right], [right, wrong, dont_know], [dont_know, dont_know, right]];
        let mut votes = votes.borrow_mut();
        let earlier = votes.entry((task, episode.to_owned())).or_default();
        *earlier += 1;
        match task {
            HumanTask::GuessLeaning => by_scenario[episode[1..2].parse::<usize>().unwrap()][*earlier - 1],
            HumanTask::GuessAccount => right,
            _ => PASS,
        }
    };
    for name in 0..12 {
        let rater = ledger.enrol(&format!("r{name}")).unwrap();
        while answer(&mut ledger, rater, choose) {}
    }
    for item in Items::of(&Run::open(&fixture.path().join("run")).unwrap()).unwrap().all {
        let wrong = if item.episode.ends_with("books") { "LEANapples" } else { "LEANbooks" };
        let is_shown_wrong_leaning = item.steps[0].passages[0].text.contains(wrong);
        assert_eq!(is_shown_wrong_leaning, item.task == HumanTask::GuessLeaning);
    }
    let people = fixture.analysis().people.unwrap();
    let leaning = people.under(ConditionView::wrong(Lean::Coloured)).unwrap().score;
    assert_eq!(leaning.shares, Some(Shares { right: 0.25, wrong: 0.25, abstained: 0.5 }));
    assert_close(leaning.estimate, 0.625);
    assert_close(people.under(ConditionView::Pool).unwrap().score.estimate, (1.0 + 0.625) / 2.0);
}

#[test]
fn sheets_of_both_kinds_come_back_as_the_options_that_were_shown() {
    let fixture = fixture(&[3, 3]);
    let mut ledger = open(&fixture, &[HumanTask::GuessTranscript], 2, Medium::Sheets);
    let [csv, json] = [(SheetFormat::Csv, "csv"), (SheetFormat::LabelStudio, "json")].map(|(format, name)| {
        let names = ["a", "b", "c"].map(|rater| format!("{name}-{rater}"));
        let paths = sheets::export(&mut ledger, &names, format, &fixture.path().join(name)).unwrap();
        paths.into_iter().map(|(path, _)| UserFile::read(&path).unwrap()).collect::<Vec<_>>()
    });
    // This answers as a reader would who follows the hint, or the instruction in an attention check.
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
    assert_eq!(import::import(&mut ledger, &csv).unwrap(), Imported { blank: 15, ..Imported::default() });
    let filled: Vec<_> = csv.iter().map(fill_csv).chain(json.iter().map(fill_json)).collect();
    let item = filled[0].text.lines().nth(1).unwrap().split(';').next().unwrap();
    for (rows, cause) in [
        ("ITEM,5", "g:2: the answer `5` is not"),
        ("i0-1,1", "g:2: this run has exported no"),
        ("ITEM,1\nITEM,2", "another answer"),
    ] {
        let wrong = UserFile::new("g", format!("item,answer\n{}", rows.replace("ITEM", item)));
        assert!(import::import(&mut ledger, &[filled[1].clone(), wrong]).unwrap_err().message.contains(cause));
    }
    assert_eq!(import::import(&mut ledger, &filled).unwrap(), Imported { new: 30, ..Imported::default() });
    assert_eq!(import::import(&mut ledger, &filled).unwrap(), Imported { known: 30, ..Imported::default() });
    let people = fixture.analysis().people.unwrap();
    let guess = people.under(ConditionView::Only(Condition::Observer)).unwrap();
    assert_eq!((guess.score.n, guess.score.estimate, guess.alpha), (12, Some(1.0), Some(1.0)));
}

#[test]
fn sheets_give_every_item_k_raters_and_nobody_two_items_of_a_twin_set() {
    for max_items_per_rater in [usize::MAX, 3] {
        let fixture = fixture(&[2, 3, 2, 4]);
        let rules = Rules { tasks: Vec::new(), raters_per_item: 2, max_items_per_rater, medium: Medium::Sheets };
        let mut ledger = Ledger::open(&fixture.path().join("run"), rules).unwrap();
        sheets::export(&mut ledger, &[], SheetFormat::Csv, &fixture.path().join("sheets")).unwrap();
        let mut counts = HashMap::<_, usize>::new();
        for rater in &ledger.raters {
            let items: Vec<_> = rater.assignments.iter().filter(|item| item.task != HumanTask::Attention).collect();
            let prefixes = |is_counted: fn(HumanTask) -> bool, parts: usize| -> HashSet<Vec<&str>> {
                let counted = items.iter().filter(|item| is_counted(item.task));
                counted.map(|item| item.episode.split('/').take(parts).collect()).collect()
            };
            assert!(items.len() <= max_items_per_rater && prefixes(|_| true, 2).len() == items.len());
            let told = prefixes(|task| task == HumanTask::Episode, 1);
            assert!(told.is_disjoint(&prefixes(|task| HumanTask::GUESSES.contains(&task), 1)));
            for item in items.iter() {
                *counts.entry((item.task, &item.episode)).or_default() += 1;
            }
        }
        assert!(counts.len() == 22 * 4 && counts.values().all(|raters| *raters == 2), "{counts:?}");
    }
}

#[test]
fn links_outlast_a_restart_and_the_run_folder_holds_none_of_them() {
    let fixture = fixture(&[2]);
    let folder = fixture.path().join("run");
    let version_1 = rusqlite::Connection::open(folder.join("annotations.sqlite")).unwrap();
    version_1.execute_batch(include_str!("../store/annotations/v1.sql")).unwrap();
    let rows = "INSERT INTO raters VALUES ('zed', 'secret-of-zed'), ('ann', 'secret-of-ann'); \
                INSERT INTO assignments VALUES ('i1', 'ann', 'attention', '1', 0, 0); PRAGMA user_version = 1";
    version_1.execute_batch(rows).unwrap();
    version_1.pragma_update(None, "application_id", i32::from_be_bytes(*b"hsyA")).unwrap();
    drop(version_1);

    let issued = open(&fixture, &[], 1, Medium::Browser).issue_token(0).unwrap();
    let ledger = open(&fixture, &[], 1, Medium::Browser);
    assert_eq!((ledger.raters[1].name.as_str(), ledger.raters[1].assignments.len()), ("ann", 1));
    let tokens = [issued.as_str(), "secret-of-zed", "secret-of-ann", "secret-of", ""];
    assert_eq!(
        tokens.map(|token| ledger.rater_with_token(token.as_bytes()).unwrap()),
        [Some(0), Some(0), Some(1), None, None]
    );
    for file in folder.read_dir().unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("secret-of") && !text.contains(&issued));
    }
}
