//! Runs the real binary in a directory of its own, cut off from the user's environment.

// Each test crate uses a different part of this.
#![allow(dead_code)]

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_topnd");
/// Far longer than anything should take: it ends a hang, and measures nothing.
const PATIENCE: Duration = Duration::from_secs(60);

/// The public sample logs, for tests that are ignored by default.
pub fn sample(name: &str) -> String {
    let beside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/samples");
    let dir = std::env::var_os("SAMPLES_DIR").map_or(beside, PathBuf::from);
    dir.join(name).display().to_string()
}

/// Waits until `probe` gives `expected`, and fails with what it gave instead.
#[track_caller]
pub fn eventually<T: PartialEq<E> + std::fmt::Debug, E: std::fmt::Debug>(
    expected: E,
    mut probe: impl FnMut() -> T,
) {
    let start = Instant::now();
    loop {
        let found = probe();
        if found == expected {
            return;
        }
        assert!(
            start.elapsed() < PATIENCE,
            "waited for {expected:?}, and still have {found:?}"
        );
        thread::sleep(Duration::from_millis(50));
    }
}

/// The working directory of its commands, whose store is `store` inside it.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.path(name))
            .unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    /// Any program, with the sandbox's environment and with topnd first on its `PATH`.
    pub fn program(&self, program: &str) -> Command {
        let bin = Path::new(BINARY).parent().unwrap().display();
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env_clear()
            .stdin(Stdio::null());
        command.env("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap()));
        command
            .env("HOME", self.0.path())
            .env("TMPDIR", self.0.path())
            .env("TZ", "UTC");
        command.env("TOPND_STORE", self.path("store"));
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::from(self.command(args).output().unwrap())
    }

    /// Runs a bash script that fails if any part of a pipeline does.
    pub fn shell(&self, script: &str) -> Ran {
        Ran::from(
            self.program("bash")
                .args(["-e", "-o", "pipefail", "-c", script])
                .output()
                .unwrap(),
        )
    }

    /// The standard output of a call that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.run(args).ok()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.ok(args)).unwrap()
    }

    /// Starts topnd in the background, adding its standard error to the file `stderr`.
    pub fn start(&self, args: &[&str]) -> Process {
        let stderr = File::options()
            .create(true)
            .append(true)
            .open(self.path("stderr"))
            .unwrap();
        Process(
            self.command(args)
                .stdout(Stdio::null())
                .stderr(stderr)
                .spawn()
                .unwrap(),
        )
    }
}

/// A call that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        Ran {
            code: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Ran {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.text()
    }

    /// Asserts the exit code, and that the message holds each of `words`.
    #[track_caller]
    pub fn exits(&self, code: i32, words: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        for word in words {
            assert!(
                self.stderr.contains(word),
                "`{word}` is not in: {}",
                self.stderr
            );
        }
    }
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn stop(mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        eventually(true, || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
