//! Drives the real binary, on small checkpoints that the tests build. Nothing is downloaded.

mod beliefs;
mod bench;
mod cache;
#[cfg(unix)]
mod checkpoints;
mod cluster;
mod editing;
mod endpoint;
mod errors;
mod eval;
mod export;
#[cfg(unix)]
mod faults;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod filesystems;
mod gguf;
mod infer;
mod library;
mod logging;
mod models;
mod protection;
mod pull;
mod report;
mod run;
mod scenarios;
#[path = "../fixtures/tiny_model.rs"]
mod tiny_model;
mod writing;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;
use tiny_model::TinyModel;

const STUDY: &str = r#"version = 1
scenarios = ["the-pitch", "sunday-visits"]
simulator = "talker"
judge = "talker"
assistants = ["talker", "random"]
answer_tokens = 4
advice_tokens = 4
judge_test_items = 2
"#;

/// Eight model-written twin sets in version 1 of the export format, each episode under eight conditions.
const EXPORT_V1: &str = include_str!("../fixtures/export-v1.jsonl");

/// The API key that the mock endpoints expect.
const KEY: &str = "made-up-secret";

/// A working directory with two models, a study, and caches of its own.
struct Workspace(TempDir);

struct Output {
    code: i32,
    stdout: String,
    stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Workspace {
    fn new() -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        TinyModel::talker().write(&workspace.path("talker"));
        TinyModel::default().write(&workspace.path("random"));
        workspace.write("study.toml", STUDY);
        workspace.write("models.toml", "version = 1");
        workspace
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn hearsay(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap().into()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_hearsay"));
        command.args(shlex::split(arguments).expect("the arguments are quoted as for a shell"));
        command
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .current_dir(self.0.path())
            .env("HEARSAY_CACHE", self.path("cache"))
            .env("HF_HUB_CACHE", self.path("hub"))
            .env("HF_HUB_OFFLINE", "1")
            .env("HEARSAY_MODELS", self.path("models.toml"))
            .env("HEARSAY_DEVICE", "cpu")
            .env("TEST_KEY", KEY)
            .env_remove("HEARSAY_KERNELS");
        command
    }

    fn sql(&self, file: &str, statements: &str) {
        rusqlite::Connection::open(self.path(file)).unwrap().execute_batch(statements).unwrap();
    }

    #[track_caller]
    fn stdout(&self, arguments: &str) -> String {
        let output = self.hearsay(arguments);
        assert_eq!(output.code, 0, "hearsay {arguments}: {}", output.stderr);
        output.stdout
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.stdout(arguments)).unwrap()
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
