//! The call cache as a user meets it: reruns, `hearsay cache`, and caches that are carried to another machine.

use std::io::Write;
use std::net::TcpListener;

use serde_json::json;

use crate::{TinyModel, Workspace, json_lines};

#[test]
fn with_an_imported_cache_a_rerun_needs_no_weights() {
    let exporter = Workspace::new();
    let importer = Workspace::new();
    let computed = exporter.json("run study.toml --out run --limit 1 --json")["calls"]["computed"].take();
    assert_eq!(exporter.json("cache info --json")["calls"], computed);
    exporter.stdout("cache export --out calls");
    std::fs::copy(exporter.path("calls"), importer.path("calls")).unwrap();
    for model in ["talker", "random"] {
        std::fs::remove_file(importer.path(model).join("config.json")).unwrap();
    }
    importer.refuses("run study.toml --out run --limit 1", 2, &["config.json is missing"]);

    assert_eq!(importer.stdout("cache import calls"), format!("calls: {computed} new calls\n"));
    assert_eq!(importer.json("run study.toml --out run --limit 1 --json")["calls"]["computed"], 0);
    // Only a machine that has a model's chat template can show what that renders.
    let mut expected = exporter.json("report run --json");
    for model in ["talker", "random"] {
        expected["models"][model]["rendered_prompts"] = json!({});
    }
    assert_eq!(importer.json("report run --json"), expected);
    importer.refuses("run study.toml --out more", 1, &["the imported cache lacks this call", "models pull talker"]);
    importer.refuses("run study.toml --out q8 --limit 1 --precision q8", 2, &["config.json is missing"]);
    importer.refuses("cache import study.toml", 2, &["study.toml: the call cache is damaged"]);
    importer.refuses("cache import run/run.sqlite", 2, &["run.sqlite: this is not a hearsay call cache"]);
}

#[test]
fn an_imported_cache_stands_in_only_for_the_model_that_filled_it() {
    let exporter = Workspace::new();
    let importer = Workspace::new();
    let infer = |workspace: &Workspace, name: &str, source: &str| {
        workspace.write("models.toml", format!("version = 1\n[[models]]\nname = '{name}'\n{source}"));
        workspace.write("in.jsonl", r#"{"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}"#);
        workspace.hearsay(&format!("infer in.jsonl --model {name}"))
    };
    let transfer_cache = || {
        exporter.stdout("cache export --out calls");
        std::fs::copy(exporter.path("calls"), importer.path("calls")).unwrap();
        importer.stdout("cache import calls");
    };
    let commit = "a".repeat(40);
    let repo = exporter.path("hub/models--lab--small");
    TinyModel::talker().write(&repo.join("snapshots").join(&commit));
    std::fs::create_dir(repo.join("refs")).unwrap();
    std::fs::write(repo.join("refs/main"), commit).unwrap();
    TinyModel::default().write(&exporter.path("step-1"));
    let from_hub = infer(&exporter, "ours", "repo = 'lab/small'");
    let from_path = infer(&exporter, "ours", "path = 'step-1'");
    assert!(from_hub.code == 0 && from_path.code == 0 && from_hub.stdout != from_path.stdout, "{}", from_hub.stderr);
    transfer_cache();

    assert_eq!(infer(&importer, "renamed", "repo = 'lab/small'").stdout, from_hub.stdout);
    assert_eq!(infer(&importer, "ours", "path = 'step-1'").stdout, from_path.stdout);
    let assert_missing = |source: &str, named: &str| {
        let output = infer(&importer, "ours", source);
        assert!(output.code != 0 && output.stdout.is_empty() && output.stderr.contains(named), "{}", output.stderr);
    };
    assert_missing("repo = 'lab/large'", "lab/large");
    assert_missing("path = 'step-2'", "step-2");

    // Other weights lie at the path, in a folder that cannot be loaded.
    TinyModel::talker().write(&importer.path("step-1"));
    std::fs::remove_file(importer.path("step-1/config.json")).unwrap();
    assert_missing("path = 'step-1'", "config.json");
    std::fs::remove_dir_all(importer.path("step-1")).unwrap();

    // The path has held two checkpoints.
    TinyModel::talker().write(&exporter.path("step-1"));
    assert_eq!(infer(&exporter, "latest", "path = 'step-1'").code, 0);
    transfer_cache();
    assert_missing("path = 'step-1'", "step-1");
}

#[test]
fn two_processes_fill_one_cache_and_damaged_entries_are_computed_again() {
    let workspace = Workspace::new();
    let start = |out| workspace.command(&format!("run study.toml --limit 1 --threads 1 --out {out}")).spawn().unwrap();
    let [first, second] = ["a", "b"].map(start).map(|child| child.wait_with_output().unwrap());
    assert!(first.status.success() && second.status.success() && first.stdout == second.stdout, "{first:?}");

    let damage = "UPDATE calls SET reply = replace(reply, '[-', '[-1') WHERE rowid IN \
                  (SELECT rowid FROM calls WHERE reply LIKE '%[-%' LIMIT 3)";
    workspace.sql("cache/calls.sqlite", damage);
    assert_eq!(workspace.json("run study.toml --limit 1 --out c --json")["calls"]["computed"], 3);
    assert_eq!(workspace.stdout("report c --json"), workspace.stdout("report a --json"));
    workspace.stdout("cache prune --model talker");
    let left = workspace.json("cache info --json");
    assert_eq!(left["models"][0]["names"], "random");
    assert_eq!(left["models"][1], json!(null));
}

/// At q8 this holds on every CPU, even one with matrix instructions.
#[test]
fn calls_and_runs_serve_on_another_instruction_set() {
    let workspace = Workspace::new();
    let scalar = workspace
        .command("run study.toml --limit 1 --model talker --precision q8 --out a")
        .env("HEARSAY_KERNELS", "scalar")
        .output()
        .unwrap();
    assert!(scalar.status.success(), "{scalar:?}");
    for out in ["a", "b"] {
        assert_eq!(
            workspace.json(&format!("run study.toml --limit 1 --model talker --precision q8 --out {out} --json"))["models_loaded"],
            0
        );
    }
}

/// Changes the log-probabilities in the cache, and gives each changed reply a checksum that matches it.
pub fn falsify_replies(workspace: &Workspace) {
    let cache = rusqlite::Connection::open(workspace.path("cache/calls.sqlite")).unwrap();
    let mut query = cache.prepare("SELECT key, replace(reply, '[-', '[-1') FROM calls").unwrap();
    let calls: Vec<(Vec<u8>, String)> =
        query.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect();
    for (key, reply) in calls {
        let hash = blake3::Hasher::new().update(&key).update(reply.as_bytes()).finalize();
        let checksum = i64::from_le_bytes(hash.as_bytes().as_chunks().0[0]);
        cache.execute("UPDATE calls SET reply = ?, checksum = ? WHERE key = ?", (reply, checksum, key)).unwrap();
    }
}

#[test]
fn a_reply_whose_checksum_matches_is_served_with_no_model_run() {
    let workspace = Workspace::new();
    workspace.write("in.jsonl", r#"{"messages": [{"role": "user", "content": "Hi"}], "choices": ["A", "B"]}"#);
    let computed = workspace.stdout("infer in.jsonl --model random");
    falsify_replies(&workspace);
    assert_ne!(workspace.stdout("infer in.jsonl --model random"), computed);
}

const FORMAT_2: &str = include_str!("../fixtures/cache-v2.sql");

/// Repeats the calls to `random` that the fixture holds under two instruction sets, and returns the first choice's
/// log-probability in the two that score.
fn repeat_format_2_calls(workspace: &Workspace) -> [f64; 2] {
    let requests = [
        json!({"messages": [{"role": "user", "content": "one"}], "max_tokens": 2}),
        json!({"messages": [{"role": "user", "content": "two"}], "choices": ["A", "B"]}),
        json!({"messages": [{"role": "user", "content": "three"}], "choices": ["A", "B"]}),
    ];
    workspace.write("in.jsonl", requests.map(|request| request.to_string()).join("\n"));
    let output = workspace.command("infer in.jsonl --model random").env("HEARSAY_KERNELS", "scalar").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let replies = json_lines(str::from_utf8(&output.stdout).unwrap());
    [1, 2].map(|line| replies[line]["logprobs"][0].as_f64().unwrap())
}

const FORMAT_2_LOGPROBS: [f64; 2] = [-7.4641969241777275, -7.448952536842807];

/// Checks that none of the fixture's calls is computed.
fn assert_format_2_calls_are_hits(workspace: &Workspace) {
    assert_eq!(repeat_format_2_calls(workspace), FORMAT_2_LOGPROBS);
    // A computed call would be one more.
    let info = workspace.json("cache info --json");
    assert_eq!(info["calls"], 4);
    assert_eq!(info["models"][0]["calls"], 3);
    assert_eq!(info["models"][0]["backend"], "cpu");
}

/// The fixture's bf16 weights were multiplied in f32. Its endpoint's calls are hits for as long as their version lasts.
#[test]
fn a_cache_of_format_version_2_keeps_its_calls_and_does_not_pass_them_off_as_those_of_newer_numerics() {
    let workspace = Workspace::new();
    std::fs::create_dir(workspace.path("cache")).unwrap();
    workspace.sql("cache/calls.sqlite", FORMAT_2);
    for (computed, stored) in repeat_format_2_calls(&workspace).into_iter().zip(FORMAT_2_LOGPROBS) {
        assert!(computed != stored && (computed - stored).abs() < 0.01, "{computed} beside {stored}");
    }
    assert_eq!(workspace.json("cache info --json")["calls"], 4 + 3);

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("url = 'http://{}/v1'\nmodel = 'served'\nrevision = 'one'", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.write_all(b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n");
        }
    });
    workspace.write("models.toml", format!("version = 1\n[[models]]\nname = 'remote'\n[models.endpoint]\n{endpoint}"));
    workspace.write("in.jsonl", r#"{"messages": [{"role": "user", "content": "one"}], "max_tokens": 2}"#);
    assert_eq!(workspace.json("infer in.jsonl --model remote")["text"], "Hello from the server.");
}

#[test]
fn an_export_of_format_version_2_stands_in_for_a_model_that_is_not_here() {
    let workspace = Workspace::new();
    workspace.sql("old-export", FORMAT_2);
    std::fs::remove_file(workspace.path("random/config.json")).unwrap();
    assert_eq!(workspace.stdout("cache import old-export"), "old-export: 4 new calls\n");
    assert_format_2_calls_are_hits(&workspace);
}

#[test]
fn a_shard_that_has_the_instruction_set_as_its_backend_resumes_verifies_and_merges() {
    let workspace = Workspace::new();
    workspace.write("study.toml", crate::STUDY.replace(r#", "random""#, ""));
    // At this precision no CPU has numerics of its own.
    let run_shard =
        |index| workspace.stdout(&format!("run study.toml --precision f32 --shard {index}/2 --out shard-{index}"));
    let backend = |folder| workspace.json(&format!("report {folder} --json"))["models"]["talker"]["backend"].take();
    run_shard(1);
    run_shard(2);
    assert!(backend("shard-2").as_str().unwrap().starts_with("cpu/"));
    let record_backend = |name| {
        let value = format!("json_set(json_remove(value, '$.kernels'), '$.backend', '{name}')");
        workspace.sql("shard-1/run.sqlite", &format!("UPDATE settings SET value = {value} WHERE kind = 'model'"));
    };

    record_backend("cpu/avx512");
    run_shard(1);
    workspace.stdout("verify shard-1 --sample 1 --precision f32");
    workspace.stdout("merge shard-1 shard-2 --out whole");
    assert_eq!(backend("whole"), "cpu/avx512");

    record_backend("cpu+other-numerics");
    workspace.refuses(
        "merge shard-1 shard-2 --out mixed",
        2,
        &["another model `talker` (it differs in `backend`)", "HEARSAY_KERNELS"],
    );
}
