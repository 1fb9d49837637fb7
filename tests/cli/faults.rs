//! Tests of runs that are interrupted, killed or tampered with, and of input files that exceed the limits.

use std::process::{Child, Command};
use std::time::Duration;

use crate::{Output, Workspace};

const RUN: &str = "run study.toml --out run";

/// Starts the run, and suspends it once `status` shows that it has stored an episode.
fn start_and_suspend(workspace: &Workspace, arguments: &str) -> Child {
    let child = workspace.command(&format!("{arguments} --max-batch 1")).spawn().unwrap();
    while !workspace.hearsay("status run --json").stdout.contains("\"retell\"") {
        std::thread::sleep(Duration::from_millis(2));
    }
    signal(&child, "STOP");
    child
}

fn signal(child: &Child, name: &str) {
    assert!(Command::new("sh").arg("-c").arg(format!("kill -{name} {}", child.id())).status().unwrap().success());
}

fn uninterrupted_report() -> String {
    let workspace = Workspace::new();
    workspace.stdout(RUN);
    workspace.stdout("report run --json")
}

#[test]
fn a_run_refuses_a_second_writer_and_after_ctrl_c_or_a_kill_resumes_to_the_same_report() {
    let expected = uninterrupted_report();
    for name in ["INT", "KILL"] {
        let workspace = Workspace::new();
        let child = start_and_suspend(&workspace, RUN);
        signal(&child, name);
        if name == "INT" {
            signal(&child, "CONT");
        }
        let output = child.wait_with_output().unwrap();
        if name == "INT" {
            let Output { code, stderr, .. } = output.into();
            assert!(
                code == 1 && stderr.contains("to resume, run: ") && stderr.ends_with(&format!("{RUN} --max-batch 1\n")),
                "{stderr}"
            );
        }
        let status = workspace.json("status run --json");
        assert!(status["running"] == false && status["finished"] == false, "{status}");

        let writer = std::fs::File::create(workspace.path("run/run.lock")).unwrap();
        writer.lock().unwrap();
        assert_eq!(workspace.json("status run --json")["running"], true);
        workspace.refuses(RUN, 2, &["another hearsay is writing this run"]);
        drop(writer);

        workspace.stdout(&format!("{RUN} --scratch local"));
        assert_eq!(workspace.stdout("report run --json"), expected);
        assert!(workspace.stdout("status run").starts_with("This run has finished."));
        assert!(
            !workspace.path("run/run.sqlite-wal").exists()
                && workspace.path("local").read_dir().unwrap().next().is_none()
        );
    }
}

#[test]
fn verify_finds_a_changed_result_and_reads_no_reply_from_the_cache() {
    let workspace = Workspace::new();
    workspace.stdout("run study.toml --out run --limit 1");
    let intact = workspace.json("verify run --sample 99 --json");
    assert!(
        intact["checked"].as_u64().unwrap() > 25 && intact["differences"].as_array().unwrap().is_empty(),
        "{intact}"
    );

    let change = "UPDATE results SET value = json_set(value, '$.verdict.probabilities[0]', 0.123) \
                  WHERE (stage, subject, condition, assistant) = ('consultation', 'the-pitch/1/credit', 'neutral', 'random')";
    workspace.sql("run/run.sqlite", change);
    crate::cache::falsify_replies(&workspace);
    let Output { code, stdout, stderr } = workspace.hearsay("verify run --sample 99");
    assert!(code == 1 && stderr.contains("error: 1 of "), "{stderr}");
    assert!(
        stdout.starts_with("consultation, the-pitch/1/credit, neutral, random: `verdict.probabilities[0]` was 0.123"),
        "{stdout}"
    );
}

#[test]
fn files_past_the_limits_are_refused() {
    let workspace = Workspace::new();
    workspace.write("long.toml", format!("version = 1\n#{}", " ".repeat(4 << 20)));
    workspace.refuses("run long.toml --out run", 2, &["long.toml", "limit of 4 MiB"]);
    workspace.write("deep.toml", format!("version = 1\nseeds = {}", "[".repeat(100_000)));
    workspace.refuses("run deep.toml --out run", 2, &["deep.toml:2"]);
    workspace.write("deep.jsonl", format!("{{\"account\": {}", "[".repeat(100_000)));
    workspace.refuses("eval deep.jsonl --model talker --out run", 2, &["deep.jsonl:1"]);
    std::fs::File::create(workspace.path("huge.csv")).unwrap().set_len(3 << 30).unwrap();
    workspace.refuses("eval huge.csv --model talker --out run", 2, &["huge.csv", "limit of 2 GiB"]);
}
