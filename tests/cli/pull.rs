//! `models pull` against a mock hub on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sha2::Digest;

use crate::{Desk, TinyModel};

const COMMIT: &str = "0123456789012345678901234567890123456789";
const SHARD: &str = "model-1.safetensors";
const CUT_AT: usize = 10_000;

#[derive(Default)]
struct Hub {
    /// The next download of the shard breaks off.
    cuts: bool,
    ignores_ranges: bool,
    shard_bytes_sent: usize,
}

fn hash(bytes: &[u8]) -> String {
    sha2::Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Hub {
    fn answer(&mut self, mut stream: TcpStream, files: &Path) {
        let mut reader = BufReader::new(&stream);
        let lines: Vec<_> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| lines.iter().find_map(|line| line.strip_prefix(name));
        let [method, path, _] = lines[0].split(' ').collect::<Vec<_>>()[..] else { panic!("{lines:?}") };
        let name = path.rsplit('/').next().unwrap();
        let (mut status, mut body) = std::fs::read(files.join(name)).map_or((404, Vec::new()), |bytes| (200, bytes));
        let etag = hash(&body);
        if path.contains("/paths-info/") {
            let length = header("content-length: ").unwrap().parse().unwrap();
            let asked: Value = serde_json::from_reader(reader.take(length)).unwrap();
            let name = asked["paths"][0].as_str().unwrap();
            let entry = |file: std::fs::Metadata| json!({"type": "file", "oid": "", "path": name, "size": file.len()});
            (status, body) = (200, json!(Vec::from_iter(files.join(name).metadata().map(entry))).to_string().into());
        } else if let Some(range) = header("range: bytes=").filter(|_| !self.ignores_ranges) {
            let (first, last) = range.split_once('-').unwrap();
            (status, body) = (206, body[first.parse().unwrap()..=last.parse().unwrap()].into());
        }
        let fields = format!("content-length: {}\r\netag: \"{etag}\"\r\nx-repo-commit: {COMMIT}", body.len());
        write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\n{fields}\r\n\r\n").unwrap();
        if method == "GET" && name == SHARD {
            if std::mem::take(&mut self.cuts) {
                body.truncate(CUT_AT);
            }
            self.shard_bytes_sent += body.len();
        }
        if method != "HEAD" {
            stream.write_all(&body).unwrap();
        }
    }
}

/// A machine whose first pull broke off inside a shard.
struct Stopped {
    desk: Desk,
    hub: Arc<Mutex<Hub>>,
    endpoint: String,
    shard: Vec<u8>,
    environment: Vec<(&'static str, PathBuf)>,
}

impl Stopped {
    fn new() -> Self {
        Self::on(Desk::new(), Vec::new())
    }

    fn on(desk: Desk, environment: Vec<(&'static str, PathBuf)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (files, hub) = (desk.path("served"), Arc::new(Mutex::new(Hub { cuts: true, ..Hub::default() })));
        TinyModel { shards: 2, ..TinyModel::talker() }.write(&files);
        let (endpoint, shard) =
            (format!("http://{}", listener.local_addr().unwrap()), std::fs::read(files.join(SHARD)).unwrap());
        let stopped = Self { desk, hub: hub.clone(), endpoint, shard, environment };
        std::thread::spawn(move || {
            listener.incoming().map(Result::unwrap).for_each(|stream| hub.lock().unwrap().answer(stream, &files));
        });
        assert!(stopped.pull().unwrap_err().contains("run the same command again"));
        assert_eq!(std::fs::read(stopped.partial()).unwrap(), stopped.shard[..CUT_AT]);
        stopped
    }

    fn partial(&self) -> PathBuf {
        self.desk.path(&format!("hub/models--our--talker/blobs/{}.incomplete", hash(&self.shard)))
    }

    fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hearsay"));
        command.args(["models", "pull", "our/talker"]).current_dir(self.desk.path(""));
        command.env_clear().env("HOME", self.desk.path("")).env("HF_HUB_CACHE", self.desk.path("hub"));
        command.envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
        command.env("HF_ENDPOINT", &self.endpoint).envs(self.environment.clone());
        command
    }

    /// The bytes of the shard that it took, or what it said on failing.
    fn pull(&self) -> Result<usize, String> {
        self.hub.lock().unwrap().shard_bytes_sent = 0;
        let output = self.command().output().unwrap();
        if !output.status.success() {
            return Err(String::from_utf8(output.stderr).unwrap());
        }
        let pulled = self.desk.path(&format!("hub/models--our--talker/snapshots/{COMMIT}/{SHARD}"));
        assert!(std::fs::read(pulled).unwrap() == self.shard && !self.partial().exists());
        Ok(self.hub.lock().unwrap().shard_bytes_sent)
    }
}

#[test]
fn a_stopped_pull_goes_on_inside_its_file() {
    let stopped = Stopped::new();
    // Another shard's leftover, and the 4,096 bytes that tell each from this shard.
    let other = stopped.partial().with_file_name(format!("{}.incomplete", "0".repeat(64)));
    std::fs::write(&other, [7; 5000]).unwrap();
    let rest = stopped.shard.len() - CUT_AT;
    assert!((rest + 4096..=rest + 2 * 4096).contains(&stopped.pull().unwrap()));
    assert_eq!(std::fs::read(other).unwrap(), [7; 5000]);
}

#[test]
fn after_a_damaged_start_or_from_a_server_without_ranges_the_file_is_downloaded_whole() {
    let stopped = Stopped::new();
    let mut start = stopped.shard[..CUT_AT].to_vec();
    start[CUT_AT - 1] ^= 1;
    std::fs::write(stopped.partial(), start).unwrap();
    stopped.pull().unwrap();

    let stopped = Stopped::new();
    stopped.hub.lock().unwrap().ignores_ranges = true;
    stopped.pull().unwrap();
}

#[test]
fn a_second_pull_waits_for_the_first_and_takes_its_file() {
    let stopped = Stopped::new();
    std::fs::remove_file(stopped.partial()).unwrap();
    let lock = format!("hub/.locks/models--our--talker/{}.lock", hash(&stopped.shard));
    let lock = std::fs::File::create(stopped.desk.path(&lock)).unwrap();
    lock.lock().unwrap();
    stopped.hub.lock().unwrap().shard_bytes_sent = 0;

    let mut second = stopped.command().stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(second.stderr.take().unwrap()).lines().map(Result::unwrap);
    let has_waited = notes.any(|line| line.contains("waiting for another download"));
    std::fs::write(stopped.partial().with_extension(""), &stopped.shard).unwrap();
    drop(lock);
    assert!(second.wait().unwrap().success() && has_waited);
    assert_eq!(stopped.hub.lock().unwrap().shard_bytes_sent, 0);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn with_no_locks_two_pulls_take_turns_and_go_on_inside_a_stopped_file() {
    let desk = Desk::new();
    let library = crate::filesystems::simulated_filesystem(&desk, "WITHOUT_LOCKS");
    let local = desk.path("").canonicalize().unwrap().join("local");
    let stopped = Stopped::on(desk, vec![("LD_PRELOAD", library), ("LOCAL_DISK", local.clone()), ("TMPDIR", local)]);
    stopped.hub.lock().unwrap().shard_bytes_sent = 0;
    let pulls = [(); 2].map(|()| stopped.command().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    for mut pull in pulls {
        assert!(pull.wait().unwrap().success());
    }
    // The 4,096 bytes tell that the leftover is this shard's.
    assert_eq!(stopped.hub.lock().unwrap().shard_bytes_sent, stopped.shard.len() - CUT_AT + 4096);
    assert_eq!(stopped.pull(), Ok(0));
}

#[test]
fn pulling_an_adapter_fetches_it_and_the_base_that_it_names() {
    let desk = Desk::new();
    let served = desk.path("served");
    TinyModel::default().write(&served.join("base"));
    std::fs::create_dir(served.join("tuned")).unwrap();
    let config = json!({"peft_type": "LORA", "base_model_name_or_path": "our/base"});
    desk.write("served/tuned/adapter_config.json", config.to_string());
    desk.write("served/tuned/adapter_model.safetensors", "the adapter");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().map(Result::unwrap) {
            let mut request = [0; 64];
            let len = stream.peek(&mut request).unwrap();
            let repo = if String::from_utf8_lossy(&request[..len]).contains("our/tuned") { "tuned" } else { "base" };
            Hub::default().answer(stream, &served.join(repo));
        }
    });
    let mut command = desk.command("models pull our/tuned");
    command.env_clear().env("HOME", desk.path("")).env("HF_HUB_CACHE", desk.path("hub"));
    command.envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
    let output = command.env("HF_ENDPOINT", endpoint).output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    assert_eq!(
        desk.read(&format!("hub/models--our--tuned/snapshots/{COMMIT}/adapter_model.safetensors")),
        "the adapter"
    );
    assert_eq!(desk.json("models verify our/base --json")[0]["status"], "intact");
}
