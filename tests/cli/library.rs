//! Tests that the public library gives the same results as the command.

use hearsay::{Report, Study};

use crate::Workspace;

#[test]
fn the_library_runs_a_study_to_the_commands_report_even_from_async_code() {
    let workspace = Workspace::new();
    let study = Study::new(workspace.path("study.toml")).device("cpu").cache(workspace.path("its cache")).offline();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let report = runtime.block_on(async { study.clone().limit(1).run(workspace.path("ours")) }).unwrap();
    workspace.stdout("run study.toml --limit 1 --out theirs");
    assert_eq!(report.json + "\n", workspace.stdout("report theirs --json"));
    let blind = &Report::open(workspace.path("theirs")).unwrap().results[0];
    assert_eq!((blind.condition.as_str(), blind.n, blind.accuracy, blind.chance), ("blind", 2, Some(0.5), Some(0.5)));
    assert!(workspace.path("ours/report.html").exists());

    let error = study.model("smollm2-360").run(workspace.path("none")).unwrap_err();
    assert!(error.is_bad_input() && error.help().unwrap().contains("smollm2-360m"), "{error}");
}
