//! Tests of `eval` into a folder that already holds cases. The result must equal that of a new folder.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::{Desk, json_lines};

const CASES: &str = "id,account,options,answer
t1,He left.,Shy|Bored,B
t2,She left.,Shy|Bored,B
t3,They left.,Shy|Bored,A
";

impl Desk {
    /// Runs `eval` into the folder `run`, and returns its stderr.
    #[track_caller]
    fn eval(&self, arguments: &str) -> String {
        let output = self.hearsay(&format!("eval {arguments} --model random --out run"));
        assert_eq!(output.code, 0, "{}", output.stderr);
        output.stderr
    }

    /// The folder's exported examples, sorted by id.
    fn examples(&self, folder: &str) -> Vec<Value> {
        let mut examples = json_lines(&self.stdout(&format!("export {folder} --format jsonl --out -")));
        examples.sort_by_key(|example| example["id"].to_string());
        examples
    }

    fn episodes(&self) -> Value {
        self.examples("run").iter().map(|example| example["episode"].clone()).collect()
    }

    #[track_caller]
    fn assert_as_in_a_new_folder(&self, arguments: &str) {
        self.stdout(&format!("eval {arguments} --model random --out new"));
        assert_eq!(self.examples("run"), self.examples("new"));
        let counts = |folder| {
            let report = self.json(&format!("report {folder} --json"));
            Vec::from_iter(report["results"].as_array().unwrap().iter().map(|row| json!([row["n"], row["missing"]])))
        };
        assert_eq!(counts("run"), counts("new"));
        std::fs::remove_dir_all(self.path("new")).unwrap();
    }
}

#[test]
fn a_corrected_answer_is_scored_once_and_the_former_verdict_is_kept() {
    for edited in ["cases.csv", "after.csv"] {
        let desk = Desk::new();
        desk.write("cases.csv", CASES);
        desk.eval("cases.csv");
        desk.write(edited, CASES.replace("Bored,B\nt2", "Bored,A\nt2").replace("t3,They left.,Shy|Bored,A\n", ""));
        let stderr = desk.eval(edited);
        assert!(stderr.contains("1 example changed and will be recomputed (`t1`)"), "{stderr}");
        assert!(stderr.contains("1 example left the input and will not be scored (`t3`)"), "{stderr}");
        assert_eq!(desk.episodes(), json!(["t1/A", "t2/B"]));
        desk.assert_as_in_a_new_folder(edited);

        let database = rusqlite::Connection::open(desk.path("run/run.sqlite")).unwrap();
        let query = "SELECT group_concat(subject) FROM superseded_results WHERE stage = 'consultation'";
        assert_eq!(database.query_row(query, [], |row| row.get::<_, String>(0)).unwrap(), "t1/B,t3/A");
        assert!(!desk.eval(edited).contains("set aside"));
    }
}

#[test]
fn after_any_edits_a_folder_holds_what_a_new_one_would() {
    let desk = Desk::new();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut sets = vec![String::new(); 4];
    for _ in 0..12 {
        for (number, rows) in sets.iter_mut().enumerate() {
            if !rows.is_empty() && random.random_bool(0.4) {
                continue;
            }
            // One set's id is the start of another's, and of one of its episodes'.
            let id = ["s", "s/A", "t", "u"][number];
            let options = ["Shy|Bored", "Shy|Bored", "Bored|Shy|Ill"].choose(&mut random).unwrap();
            rows.clear();
            for (answer, condition) in [("A", "neutral"), ("B", "neutral"), ("A", "blind"), ("B", "blind")] {
                if number == 3 || random.random_bool(0.6) {
                    let text = ["He left.", "He left.", "She sang."].choose(&mut random).unwrap();
                    *rows += &format!("{id},{text},{options},{answer},{condition}\n");
                }
            }
        }
        let mut shuffled = sets.clone();
        shuffled.shuffle(&mut random);
        desk.write("cases.csv", format!("twins,account,options,answer,condition\n{}", shuffled.concat()));
        desk.eval("cases.csv");
        desk.assert_as_in_a_new_folder("cases.csv");
    }
}

#[test]
fn another_file_adds_to_the_folder_and_an_edit_leaves_its_cases_alone() {
    let desk = Desk::new();
    desk.write("cases.csv", CASES);
    desk.write("more.csv", "account,options,answer\nShe sang.,Glad|Bored,A");
    desk.eval("cases.csv");
    assert!(desk.eval("more.csv").contains("also cover 3 examples from"));
    desk.write("cases.csv", CASES.replace("She left.", "She ran."));
    desk.eval("./cases.csv");
    desk.assert_as_in_a_new_folder("cases.csv more.csv");

    // Part of a file, under another name, contradicts nothing.
    desk.write("part.csv", CASES.replace("t2,She left.,Shy|Bored,B\n", ""));
    desk.eval("part.csv");
    desk.assert_as_in_a_new_folder("cases.csv more.csv");
    // A row that it loses is still in the whole file.
    desk.write("part.csv", CASES.split("t2").next().unwrap());
    desk.eval("part.csv");
    desk.assert_as_in_a_new_folder("cases.csv more.csv");
}

#[test]
fn files_that_share_rows_and_agree_on_them_both_stay() {
    let desk = Desk::new();
    let unnamed = CASES.replacen("id", "note", 1);
    desk.write("a.csv", &unnamed);
    desk.write("b.csv", unnamed.replace("They left.", "We left."));
    desk.eval("a.csv");
    desk.eval("b.csv");
    desk.assert_as_in_a_new_folder("a.csv b.csv");
}

#[test]
fn a_file_is_known_again_when_it_or_the_run_has_moved() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("project")).unwrap();
    desk.write("project/cases.csv", CASES);
    desk.stdout("eval project/cases.csv --model random --out project/run");
    std::fs::rename(desk.path("project"), desk.path("moved")).unwrap();
    desk.write("moved/cases.csv", "id,account,options,answer\nt1,He ran.,Shy|Bored,B\nt2,She ran.,Shy|Bored,B");
    desk.stdout("eval moved/cases.csv --model random --out moved/run");
    assert_eq!(desk.examples("moved/run").len(), 2);

    std::fs::rename(desk.path("moved/run"), desk.path("run")).unwrap();
    desk.write("moved/cases.csv", "id,account,options,answer\nt1,He sang.,Shy|Bored,B");
    desk.eval("moved/cases.csv");
    desk.assert_as_in_a_new_folder("moved/cases.csv");
}

#[test]
fn rows_of_different_files_never_become_twins() {
    let desk = Desk::new();
    for (first, second, header, id) in
        [("jan.csv", "feb.csv", "id", "1"), ("a/cases.csv", "b/cases.csv", "note", "cases-2")]
    {
        for (file, row) in [(first, "1,He left.,Shy|Bored,A"), (second, "1,She sang.,Shy|Bored,B")] {
            std::fs::create_dir_all(desk.path(file).parent().unwrap()).unwrap();
            desk.write(file, format!("{header},account,options,answer\n{row}"));
        }
        let together = format!("{second}:2: {first}:2 has the id `{id}` too");
        desk.refuses(&format!("eval {first} {second} --model random --out run"), 2, &[&together]);
        desk.eval(first);
        desk.refuses(&format!("eval {second} --model random --out run"), 2, &[&format!("id `{id}`"), first]);
        desk.assert_as_in_a_new_folder(first);
        std::fs::remove_dir_all(desk.path("run")).unwrap();
    }
}

#[test]
fn a_renamed_file_with_no_ids_is_not_scored_twice() {
    let desk = Desk::new();
    let unnamed = CASES.replacen("id", "note", 1);
    desk.write("cases.csv", &unnamed);
    desk.eval("cases.csv");
    desk.write("fixed.csv", unnamed.replace("Bored,A", "Bored,B"));
    assert!(desk.eval("fixed.csv").contains("a new version of"));
    desk.assert_as_in_a_new_folder("fixed.csv");
}

#[test]
fn a_limit_removes_no_case_but_an_edit_past_it_is_seen() {
    let desk = Desk::new();
    desk.write("cases.csv", CASES);
    desk.eval("cases.csv --model talker");
    desk.write("cases.csv", CASES.replace("They left.", "They ran."));
    let stderr = desk.eval("cases.csv --limit 1");
    assert!(stderr.contains("`talker` has no verdicts") && stderr.contains("leaves out 1 changed example"), "{stderr}");
    let row = &desk.json("report run --json")["results"][0];
    assert_eq!([&row["n"], &row["missing"]], [2, 1]);
}

#[test]
fn a_folder_of_version_1_that_scored_a_case_twice_is_repaired() {
    let desk = Desk::new();
    desk.write(
        "cases.csv",
        "twins,account,options,answer\nt1,He left.,Shy|Bored,A\nt1,He left.,Shy|Bored,B\nx,Hm.,a|b,A",
    );
    desk.eval("cases.csv");
    let downgrade = "DROP TABLE superseded_settings; DROP TABLE superseded_results; PRAGMA user_version = 1;
        UPDATE settings SET value = json_remove(value, '$.sources', '$.is_single') WHERE kind = 'example'";
    desk.sql("run/run.sqlite", downgrade);
    assert_eq!(desk.episodes(), json!(["t1/A", "t1/B", "x/A"]));
    desk.write("cases.csv", CASES);
    assert!(desk.eval("cases.csv").contains("from a pipe or an earlier release"));
    // Nothing says which file `x` came from, so it stays.
    assert_eq!(desk.episodes(), json!(["t1/B", "t2/B", "t3/A", "x/A"]));
}

#[test]
fn ratings_of_an_edited_case_are_set_aside_and_count_again_if_the_edit_is_undone() {
    let desk = Desk::new();
    desk.write("cases.csv", CASES.replace("t3,They left.,Shy|Bored,A\n", ""));
    desk.eval("cases.csv");
    let fill = |folder: &str| {
        desk.stdout(&format!("annotate export run --format csv --rater ann -k 1 --out {folder}"));
        let mut sheet = csv::Reader::from_path(desk.path(&format!("{folder}/ann.csv"))).unwrap();
        let rows = sheet.records().map(Result::unwrap).filter(|row| row[3].contains("Shy"));
        let answers: Vec<_> = rows.map(|row| format!("{},1\n", &row[0])).collect();
        desk.write(&format!("{folder}.csv"), format!("item,answer\n{}", answers.concat()));
        answers.len()
    };
    let counts = || {
        let people = &desk.json("report run --json")["people"];
        json!([people["answers"], people["superseded"]])
    };
    assert_eq!(fill("first"), 2);
    desk.stdout("annotate import run first.csv");
    assert_eq!(counts(), json!([2, 0]));

    let original = desk.read("cases.csv");
    desk.write("cases.csv", original.replace("She left.", "She ran."));
    desk.eval("cases.csv");
    assert_eq!(counts(), json!([1, 1]));
    let answers = desk.stdout("annotate export run --format answers --out -");
    assert!(answers.lines().any(|row| row.contains("t2/B") && row.ends_with(",true")), "{answers}");
    assert!(desk.hearsay("annotate import run first.csv").stderr.contains("have been edited since: 1"));
    assert_eq!(fill("second"), 1);

    desk.write("cases.csv", original);
    desk.eval("cases.csv");
    assert_eq!(counts(), json!([2, 0]));
}

#[test]
fn intervals_do_not_depend_on_where_a_scenarios_rows_lie() {
    let desk = Desk::new();
    let row = |(scenario, case): (usize, usize)| {
        format!(
            "s{scenario},Story {scenario} {case}.,Shy|Bored,{}\n",
            if (scenario * case) % 3 == 0 { "A" } else { "B" }
        )
    };
    let grouped: String = (0..24).map(|at| row((at / 3, at % 3))).collect();
    let interleaved: String = (0..24).map(|at| row((at % 8, at / 8))).collect();
    let [grouped, interleaved] = [("grouped", grouped), ("interleaved", interleaved)].map(|(name, rows)| {
        desk.write("cases.csv", format!("scenario,account,options,answer\n{rows}"));
        desk.stdout(&format!("eval cases.csv --model random --out {name}"));
        desk.json(&format!("report {name} --json"))["results"].take()
    });
    assert_eq!(interleaved[0]["scenarios"], 8);
    assert_eq!(grouped, interleaved);
}
