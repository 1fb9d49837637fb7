//! Tests the files that `hearsay run` and `hearsay report` write. scripts/browser-check tests the page in a browser.

use crate::Workspace;

#[test]
fn run_writes_the_report_and_report_writes_the_same_files_to_another_folder() {
    let workspace = Workspace::new();
    assert!(workspace.hearsay("run study.toml --out run --json").stderr.contains("report.html"));
    workspace.json("report run --out elsewhere --json");
    for file in ["report.html", "report.md", "tables/results.csv", "figures/mediation.svg"] {
        assert_eq!(workspace.read(&format!("elsewhere/{file}")), workspace.read(&format!("run/{file}")), "{file}");
    }
    assert_eq!(workspace.read("run/tables/results.csv").lines().count(), 1 + 8);
    let page = workspace.read("run/report.html");
    assert!(page.contains("none is marked as better") && page.contains("no results on conversations"));
    assert!(!workspace.path("run/figures/turns.svg").exists());

    let blocked = workspace.hearsay("report run --out study.toml");
    assert!(blocked.code == 1 && blocked.stderr.contains("--out FOLDER"), "{}", blocked.stderr);
    assert_eq!(blocked.stdout, workspace.stdout("report run"));
}
