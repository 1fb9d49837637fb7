//! Tests that no output replaces a database or raters' answers, and that damaged results are reported as such.

use crate::Desk;

fn run_of_two_cases() -> Desk {
    let desk = Desk::new();
    desk.write("cases.csv", "account,options,answer\nTom left.,shy|busy,A\nAnn stayed.,kind|bored,B\n");
    desk.stdout("eval cases.csv --model random --out run");
    desk
}

#[test]
fn no_output_replaces_a_database_or_a_raters_sheet() {
    let desk = run_of_two_cases();
    desk.refuses("cache export --out run/annotations.sqlite", 2, &["own database"]);
    desk.stdout("annotate export run --format csv --rater ann --out sheets");
    desk.stdout("annotate export run --format label-studio --rater bob --out tasks");
    desk.write("utf16.txt", Vec::from_iter(desk.read("sheets/ann.csv").encode_utf16().flat_map(u16::to_le_bytes)));
    desk.write("ann.xlsx", "PK");
    std::fs::copy(desk.path("run/annotations.sqlite"), desk.path("backup")).unwrap();
    std::fs::copy(desk.path("run/run.sqlite"), desk.path("results")).unwrap();
    let kept =
        ["sheets/ann.csv", "tasks/bob.json", "utf16.txt", "ann.xlsx", "backup", "results", "run/annotations.sqlite"];
    for command in ["annotate export run --format answers", "export run --format csv", "cache export"] {
        for path in kept {
            let before = std::fs::read(desk.path(path)).unwrap();
            desk.refuses(&format!("{command} --out {path}"), 2, &[path, "no output may replace"]);
            assert!(std::fs::read(desk.path(path)).unwrap() == before, "{command} changed {path}");
        }
        // An earlier output of the same command is replaced.
        desk.stdout(&format!("{command} --out again"));
        desk.stdout(&format!("{command} --out again"));
    }
}

#[test]
fn a_result_that_does_not_fit_its_options_is_called_damage() {
    let desk = run_of_two_cases();
    let intact = std::fs::read(desk.path("run/run.sqlite")).unwrap();
    for (stage, field, value) in [
        ("consultation", "verdict.probabilities", "[0.5]"),
        ("consultation", "verdict.probabilities", "[]"),
        ("consultation", "verdict.probabilities", "[0.2, 0.3, 0.5]"),
        ("consultation", "verdict.probabilities", "[-1, 2]"),
        ("consultation", "verdict.rotations", "[[1]]"),
        ("twins", "episodes[0].truth", "2"),
    ] {
        desk.write("run/run.sqlite", &intact);
        let damage = format!("UPDATE results SET value = json_set(value, '$.{field}', json('{value}'))");
        desk.sql("run/run.sqlite", &format!("{damage} WHERE stage = '{stage}'"));
        for command in ["report run", "compare run run", "export run --format csv --out out.csv"] {
            desk.refuses(command, 2, &["the run is damaged", stage]);
        }
    }
}

#[test]
fn own_cases_are_called_not_checked_and_can_still_be_gated() {
    let desk = run_of_two_cases();
    let validity = &desk.json("report run --json")["validity"];
    assert!(validity["valid"] == false && validity["given"] == true);
    desk.stdout("report run");
    assert!(desk.read("run/report.html").contains(r##"class="badge neutral" href="#validity">Not checked<"##));
    assert!(desk.stdout("compare run run --fail-below 0").contains("B is not checked"));
    desk.stdout("export run --format sft --out -");
}
