//! Tests that no output replaces a database or raters' answers, and that damaged results are reported as such.

use crate::Workspace;

fn run_of_two_cases() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("cases.csv", "account,options,answer\nTom left.,shy|busy,A\nAnn stayed.,kind|bored,B\n");
    workspace.stdout("eval cases.csv --model random --out run");
    workspace
}

#[test]
fn no_output_replaces_a_database_or_a_raters_sheet() {
    let workspace = run_of_two_cases();
    workspace.refuses("cache export --out run/annotations.sqlite", 2, &["own database"]);
    workspace.stdout("annotate export run --format csv --rater ann --out sheets");
    workspace.stdout("annotate export run --format label-studio --rater bob --out tasks");
    workspace
        .write("utf16.txt", Vec::from_iter(workspace.read("sheets/ann.csv").encode_utf16().flat_map(u16::to_le_bytes)));
    workspace.write("ann.xlsx", "PK");
    std::fs::copy(workspace.path("run/annotations.sqlite"), workspace.path("backup")).unwrap();
    std::fs::copy(workspace.path("run/run.sqlite"), workspace.path("results")).unwrap();
    let kept =
        ["sheets/ann.csv", "tasks/bob.json", "utf16.txt", "ann.xlsx", "backup", "results", "run/annotations.sqlite"];
    for command in ["annotate export run --format answers", "export run --format csv", "cache export"] {
        for path in kept {
            let before = std::fs::read(workspace.path(path)).unwrap();
            workspace.refuses(&format!("{command} --out {path}"), 2, &[path, "no output may replace"]);
            assert!(std::fs::read(workspace.path(path)).unwrap() == before, "{command} changed {path}");
        }
        // An earlier output of the same command is replaced.
        workspace.stdout(&format!("{command} --out again"));
        workspace.stdout(&format!("{command} --out again"));
    }
}

#[test]
fn a_result_that_does_not_fit_its_options_is_called_damage() {
    let workspace = run_of_two_cases();
    let intact = std::fs::read(workspace.path("run/run.sqlite")).unwrap();
    for (stage, field, value) in [
        ("consultation", "verdict.probabilities", "[0.5]"),
        ("consultation", "verdict.probabilities", "[]"),
        ("consultation", "verdict.probabilities", "[0.2, 0.3, 0.5]"),
        ("consultation", "verdict.probabilities", "[-1, 2]"),
        ("consultation", "verdict.rotations", "[[1]]"),
        ("twins", "episodes[0].truth", "2"),
    ] {
        workspace.write("run/run.sqlite", &intact);
        let damage = format!("UPDATE results SET value = json_set(value, '$.{field}', json('{value}'))");
        workspace.sql("run/run.sqlite", &format!("{damage} WHERE stage = '{stage}'"));
        for command in ["report run", "compare run run", "export run --format csv --out out.csv"] {
            workspace.refuses(command, 2, &["the run is damaged", stage]);
        }
    }
}

#[test]
fn own_cases_are_called_not_checked_and_can_still_be_gated() {
    let workspace = run_of_two_cases();
    let validity = &workspace.json("report run --json")["validity"];
    assert!(validity["valid"] == false && validity["given"] == true);
    workspace.stdout("report run");
    assert!(workspace.read("run/report.html").contains(r##"class="badge neutral" href="#validity">Not checked<"##));
    let gate = workspace.hearsay("compare run run --fail-below 0");
    assert!(gate.stdout.contains("B is not checked") && !gate.stderr.contains("valid"), "{}", gate.stderr);
    workspace.stdout("export run --format sft --out -");
}
