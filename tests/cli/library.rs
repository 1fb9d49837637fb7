//! Tests that the public library gives the same results as the command.

use hearsay::{Report, Study};

use crate::Desk;

#[test]
fn the_library_runs_a_study_to_the_commands_report() {
    let desk = Desk::new();
    let study = Study::new(desk.path("study.toml")).device("cpu").cache(desk.path("its cache")).offline();
    let report = study.clone().limit(1).run(desk.path("ours")).unwrap();
    desk.stdout("run study.toml --limit 1 --out theirs");
    assert_eq!(report.json + "\n", desk.stdout("report theirs --json"));
    let blind = &Report::open(desk.path("theirs")).unwrap().results[0];
    assert_eq!((blind.condition.as_str(), blind.n, blind.accuracy, blind.chance), ("blind", 2, Some(0.5), Some(0.5)));
    assert!(desk.path("ours/report.html").exists());

    let error = study.model("smollm2-360").run(desk.path("none")).unwrap_err();
    assert!(error.is_bad_input() && error.help().unwrap().contains("smollm2-360m"), "{error}");
}
