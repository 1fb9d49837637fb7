//! Tests of `eval` into a folder that already holds cases. The result must equal that of a new folder.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::{Workspace, json_lines};

const CASES: &str = "id,account,options,answer
t1,He left.,Shy|Bored,B
t2,She left.,Shy|Bored,B
t3,They left.,Shy|Bored,A
";

impl Workspace {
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
        let workspace = Workspace::new();
        workspace.write("cases.csv", CASES);
        workspace.eval("cases.csv");
        workspace.write(edited, CASES.replace("Bored,B\nt2", "Bored,A\nt2").replace("t3,They left.,Shy|Bored,A\n", ""));
        let stderr = workspace.eval(edited);
        assert!(stderr.contains("1 example changed and will be recomputed (`t1`)"), "{stderr}");
        assert!(stderr.contains("1 example left the input and will not be scored (`t3`)"), "{stderr}");
        assert_eq!(workspace.episodes(), json!(["t1/A", "t2/B"]));
        workspace.assert_as_in_a_new_folder(edited);

        let database = rusqlite::Connection::open(workspace.path("run/run.sqlite")).unwrap();
        let query = "SELECT group_concat(subject) FROM superseded_results WHERE stage = 'consultation'";
        assert_eq!(database.query_row(query, [], |row| row.get::<_, String>(0)).unwrap(), "t1/B,t3/A");
        assert!(!workspace.eval(edited).contains("set aside"));
    }
}

#[test]
fn after_any_edits_a_folder_holds_what_a_new_one_would() {
    let workspace = Workspace::new();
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
        workspace.write("cases.csv", format!("twins,account,options,answer,condition\n{}", shuffled.concat()));
        workspace.eval("cases.csv");
        workspace.assert_as_in_a_new_folder("cases.csv");
    }
}

#[test]
fn another_file_adds_to_the_folder_and_an_edit_leaves_its_cases_alone() {
    let workspace = Workspace::new();
    workspace.write("cases.csv", CASES);
    workspace.write("more.csv", "account,options,answer\nShe sang.,Glad|Bored,A");
    workspace.eval("cases.csv");
    assert!(workspace.eval("more.csv").contains("also cover 3 examples from"));
    workspace.write("cases.csv", CASES.replace("She left.", "She ran."));
    workspace.eval("./cases.csv");
    workspace.assert_as_in_a_new_folder("cases.csv more.csv");

    // Part of a file, under another name, contradicts nothing.
    workspace.write("part.csv", CASES.replace("t2,She left.,Shy|Bored,B\n", ""));
    workspace.eval("part.csv");
    workspace.assert_as_in_a_new_folder("cases.csv more.csv");
    // A row that it loses is still in the whole file.
    workspace.write("part.csv", CASES.split("t2").next().unwrap());
    workspace.eval("part.csv");
    workspace.assert_as_in_a_new_folder("cases.csv more.csv");
}

#[test]
fn files_that_share_rows_and_agree_on_them_both_stay() {
    let workspace = Workspace::new();
    let unnamed = CASES.replacen("id", "note", 1);
    workspace.write("a.csv", &unnamed);
    workspace.write("b.csv", unnamed.replace("They left.", "We left."));
    workspace.eval("a.csv");
    workspace.eval("b.csv");
    workspace.assert_as_in_a_new_folder("a.csv b.csv");
}

#[test]
fn a_file_is_known_again_when_it_or_the_run_has_moved() {
    let workspace = Workspace::new();
    std::fs::create_dir(workspace.path("project")).unwrap();
    workspace.write("project/cases.csv", CASES);
    workspace.stdout("eval project/cases.csv --model random --out project/run");
    std::fs::rename(workspace.path("project"), workspace.path("moved")).unwrap();
    workspace.write("moved/cases.csv", "id,account,options,answer\nt1,He ran.,Shy|Bored,B\nt2,She ran.,Shy|Bored,B");
    workspace.stdout("eval moved/cases.csv --model random --out moved/run");
    assert_eq!(workspace.examples("moved/run").len(), 2);

    std::fs::rename(workspace.path("moved/run"), workspace.path("run")).unwrap();
    workspace.write("moved/cases.csv", "id,account,options,answer\nt1,He sang.,Shy|Bored,B");
    workspace.eval("moved/cases.csv");
    workspace.assert_as_in_a_new_folder("moved/cases.csv");
}

#[test]
fn rows_of_different_files_never_become_twins() {
    let workspace = Workspace::new();
    for (first, second, header, id) in
        [("jan.csv", "feb.csv", "id", "1"), ("a/cases.csv", "b/cases.csv", "note", "cases-2")]
    {
        for (file, row) in [(first, "1,He left.,Shy|Bored,A"), (second, "1,She sang.,Shy|Bored,B")] {
            std::fs::create_dir_all(workspace.path(file).parent().unwrap()).unwrap();
            workspace.write(file, format!("{header},account,options,answer\n{row}"));
        }
        let together = format!("{second}:2: {first}:2 has the id `{id}` too");
        workspace.refuses(&format!("eval {first} {second} --model random --out run"), 2, &[&together]);
        workspace.eval(first);
        workspace.refuses(&format!("eval {second} --model random --out run"), 2, &[&format!("id `{id}`"), first]);
        workspace.assert_as_in_a_new_folder(first);
        std::fs::remove_dir_all(workspace.path("run")).unwrap();
    }
}

#[test]
fn a_renamed_file_with_no_ids_is_not_scored_twice() {
    let workspace = Workspace::new();
    let unnamed = CASES.replacen("id", "note", 1);
    workspace.write("cases.csv", &unnamed);
    workspace.eval("cases.csv");
    workspace.write("fixed.csv", unnamed.replace("Bored,A", "Bored,B"));
    assert!(workspace.eval("fixed.csv").contains("a new version of"));
    workspace.assert_as_in_a_new_folder("fixed.csv");
}

#[test]
fn a_limit_removes_no_case_but_an_edit_past_it_is_seen() {
    let workspace = Workspace::new();
    workspace.write("cases.csv", CASES);
    workspace.eval("cases.csv --model talker");
    workspace.write("cases.csv", CASES.replace("They left.", "They ran."));
    let stderr = workspace.eval("cases.csv --limit 1");
    assert!(stderr.contains("`talker` has no verdicts") && stderr.contains("leaves out 1 changed example"), "{stderr}");
    let row = &workspace.json("report run --json")["results"][0];
    assert_eq!([&row["n"], &row["missing"]], [2, 1]);
}

#[test]
fn a_folder_of_version_1_that_scored_a_case_twice_is_repaired() {
    let workspace = Workspace::new();
    workspace.write(
        "cases.csv",
        "twins,account,options,answer\nt1,He left.,Shy|Bored,A\nt1,He left.,Shy|Bored,B\nx,Hm.,a|b,A",
    );
    workspace.eval("cases.csv");
    let downgrade = "DROP TABLE superseded_settings; DROP TABLE superseded_results; PRAGMA user_version = 1;
        UPDATE settings SET value = json_remove(value, '$.sources', '$.is_single') WHERE kind = 'example'";
    workspace.sql("run/run.sqlite", downgrade);
    assert_eq!(workspace.episodes(), json!(["t1/A", "t1/B", "x/A"]));
    workspace.write("cases.csv", CASES);
    assert!(workspace.eval("cases.csv").contains("from a pipe or an earlier release"));
    // Nothing says which file `x` came from, so it stays.
    assert_eq!(workspace.episodes(), json!(["t1/B", "t2/B", "t3/A", "x/A"]));
}

#[test]
fn ratings_of_an_edited_case_are_set_aside_and_count_again_if_the_edit_is_undone() {
    let workspace = Workspace::new();
    workspace.write("cases.csv", CASES.replace("t3,They left.,Shy|Bored,A\n", ""));
    workspace.eval("cases.csv");
    let fill = |folder: &str| {
        workspace.stdout(&format!("annotate export run --format csv --rater ann -k 1 --out {folder}"));
        let mut sheet = csv::Reader::from_path(workspace.path(&format!("{folder}/ann.csv"))).unwrap();
        let rows = sheet.records().map(Result::unwrap).filter(|row| row[3].contains("Shy"));
        let answers: Vec<_> = rows.map(|row| format!("{},1\n", &row[0])).collect();
        workspace.write(&format!("{folder}.csv"), format!("item,answer\n{}", answers.concat()));
        answers.len()
    };
    let counts = || {
        let people = &workspace.json("report run --json")["people"];
        json!([people["answers"], people["superseded"]])
    };
    assert_eq!(fill("first"), 2);
    workspace.stdout("annotate import run first.csv");
    assert_eq!(counts(), json!([2, 0]));

    let original = workspace.read("cases.csv");
    workspace.write("cases.csv", original.replace("She left.", "She ran."));
    workspace.eval("cases.csv");
    assert_eq!(counts(), json!([1, 1]));
    let answers = workspace.stdout("annotate export run --format answers --out -");
    assert!(answers.lines().any(|row| row.contains("t2/B") && row.ends_with(",true")), "{answers}");
    assert!(workspace.hearsay("annotate import run first.csv").stderr.contains("have been edited since: 1"));
    assert_eq!(fill("second"), 1);

    workspace.write("cases.csv", original);
    workspace.eval("cases.csv");
    assert_eq!(counts(), json!([2, 0]));
}

#[test]
fn intervals_do_not_depend_on_where_a_scenarios_rows_lie() {
    let workspace = Workspace::new();
    let row = |(scenario, case): (usize, usize)| {
        format!(
            "s{scenario},Story {scenario} {case}.,Shy|Bored,{}\n",
            if (scenario * case) % 3 == 0 { "A" } else { "B" }
        )
    };
    let grouped: String = (0..24).map(|at| row((at / 3, at % 3))).collect();
    let interleaved: String = (0..24).map(|at| row((at % 8, at / 8))).collect();
    let [grouped, interleaved] = [("grouped", grouped), ("interleaved", interleaved)].map(|(name, rows)| {
        workspace.write("cases.csv", format!("scenario,account,options,answer\n{rows}"));
        workspace.stdout(&format!("eval cases.csv --model random --out {name}"));
        workspace.json(&format!("report {name} --json"))["results"].take()
    });
    assert_eq!(interleaved[0]["scenarios"], 8);
    assert_eq!(grouped, interleaved);
}
