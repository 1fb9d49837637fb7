//! Tests of the default settings on NFS and on a filesystem with no locks, both simulated by a preloaded library.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::{Output, Workspace};

const CASES: &str = "account,options,answer\nTom left.,shy|busy,A\nAnn stayed.,kind|bored,B\n";

/// Builds the library that simulates a filesystem of this `kind`, and returns its path.
pub fn simulated_filesystem(workspace: &Workspace, kind: &str) -> PathBuf {
    workspace.write("filesystem.c", include_str!("../fixtures/cluster_filesystem.c"));
    let arguments = ["-shared", "-fPIC", "-D", kind, "filesystem.c", "-o", "filesystem.so", "-ldl"];
    let Output { code, stderr, .. } = workspace.program("cc").args(arguments).output().unwrap().into();
    assert_eq!(code, 0, "{stderr}");
    workspace.path("filesystem.so")
}

struct Cluster(Workspace);

impl Cluster {
    fn new(kind: &str) -> Self {
        let workspace = Workspace::new();
        workspace.write("cases.csv", CASES);
        simulated_filesystem(&workspace, kind);
        Self(workspace)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.0.command(arguments);
        command.env("LD_PRELOAD", self.0.path("filesystem.so"));
        command
    }

    #[track_caller]
    fn stdout(&self, arguments: &str) -> String {
        let Output { code, stdout, stderr } = self.command(arguments).output().unwrap().into();
        assert_eq!(code, 0, "hearsay {arguments}: {stderr}");
        stdout
    }

    fn computed(&self, model: &str, out: &str) -> u64 {
        let counts = self.stdout(&format!("eval cases.csv --model {model} --out {out} --json"));
        serde_json::from_str::<Value>(&counts).unwrap()["calls"]["computed"].as_u64().unwrap()
    }
}

#[test]
fn runs_and_the_cache_work_with_no_write_ahead_log_in_a_shared_folder() {
    for kind in ["NFS", "WITHOUT_LOCKS"] {
        let cluster = Cluster::new(kind);
        // A cache in WAL mode, as a local disk has it, is taken over whole.
        cluster.0.stdout("eval cases.csv --model random --out local");
        assert_eq!(cluster.computed("random", "first"), 0);
        assert!(cluster.computed("talker", "second") > 0);
        assert_eq!(cluster.computed("talker", "third"), 0);
        assert_eq!(cluster.stdout("report first --json"), cluster.0.stdout("report local --json"));
        // Byte 18 of the header is 2 in WAL mode.
        assert_eq!(std::fs::read(cluster.0.path("cache/calls.sqlite")).unwrap()[18], 1, "{kind}");

        cluster.stdout("cache export --out calls");
        cluster.stdout("cache prune --all");
        assert!(cluster.stdout("cache info").contains("cache/calls.sqlite: 0 calls"));
        cluster.stdout("cache import calls");
        assert_eq!(cluster.computed("talker", "fourth"), 0);
    }
}

#[test]
fn with_no_locks_a_second_writer_is_refused_and_a_killed_one_blocks_nobody() {
    let cluster = Cluster::new("WITHOUT_LOCKS");
    cluster.computed("random", "run");
    let mut server = cluster.command("annotate serve run --port 0").spawn().unwrap();
    let link = BufReader::new(server.stdout.as_mut().unwrap()).lines().next();
    let export = "annotate export run --format csv --rater ann --out sheets";
    let second = Output::from(cluster.command(export).output().unwrap());
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(link.is_some() && second.stderr.contains("another `hearsay annotate`"), "{}", second.stderr);
    cluster.stdout(export);
    cluster.stdout("report run --json");
}
