//! Running commands, and reporting what they took.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::requests::{self, DAY, evenly, now};
use crate::workload::Workload;

#[derive(Clone, Default)]
pub struct Measured {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mb: f64,
    pub output: String,
}

impl Measured {
    /// The number that leads each line of the output.
    pub fn figures(&self) -> Vec<f64> {
        self.output
            .lines()
            .filter_map(|line| line.split_whitespace().next()?.parse().ok())
            .collect()
    }
}

impl std::fmt::Display for Measured {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:8.3} s {:6.0} MB", self.seconds, self.peak_mb)
    }
}

pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

pub struct Bench {
    dir: TempDir,
    pub full: bool,
    runs: usize,
    pub seed: u64,
}

impl Bench {
    pub fn new(parent: &Path, full: bool, runs: usize, seed: u64) -> Result<Bench> {
        Ok(Bench {
            dir: tempfile::tempdir_in(parent)?,
            full,
            runs: runs.max(1),
            seed,
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn lines(&self, workload: Workload) -> u64 {
        workload.full_lines() / if self.full { 1 } else { 10 }
    }

    /// The name of the workload's file, at its usual size.
    pub fn input(&self, workload: Workload) -> Result<String> {
        self.input_of(workload, self.lines(workload))
    }

    /// Made if need be, synced so that no write-back disturbs a measurement, and read to warm the cache.
    pub fn input_of(&self, workload: Workload, lines: u64) -> Result<String> {
        let name = format!("{workload}-{lines}");
        if !self.path(&name).exists() {
            let file = File::create(self.path(&name))?;
            workload.write(
                lines,
                self.seed,
                &mut BufWriter::with_capacity(1 << 20, &file),
            )?;
            file.sync_all()?;
        }
        io::copy(&mut File::open(self.path(&name))?, &mut io::sink())?;
        Ok(name)
    }

    /// Writes the file `timed`, of two days that end now, and returns its lines.
    pub fn write_timed(&self, full_lines: i64) -> Result<i64> {
        let lines = full_lines / if self.full { 1 } else { 10 };
        let file = File::create(self.path("timed"))?;
        let times = evenly(lines, 2 * DAY, now());
        requests::write(times, self.seed, &mut BufWriter::new(&file))?;
        file.sync_all()?;
        Ok(lines)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.once(&format!("rm -rf {name}")).map(drop)
    }

    /// A shell command in the benchmark's directory, where `topnd` is the binary under test.
    pub fn command(&self, script: &str) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_topnd"));
        let path = format!(
            "{}:{}",
            binary.parent().unwrap_or(binary).display(),
            std::env::var("PATH").unwrap_or_default()
        );
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .current_dir(self.dir.path())
            .stdin(Stdio::null());
        command
            .env("PATH", path)
            .env("TMPDIR", self.dir.path())
            .env("LC_ALL", "C")
            .env("TOPND_STORE", "store");
        command.env("PROJECT", env!("CARGO_MANIFEST_DIR"));
        command.env(
            "PYTHON",
            std::env::var_os("PYTHON").unwrap_or("python3".into()),
        );
        command
    }

    pub fn has(&self, probe: &str) -> bool {
        self.command(probe)
            .output()
            .is_ok_and(|output| output.status.success())
    }

    pub fn once(&self, script: &str) -> Result<Measured> {
        let start = Instant::now();
        let mut child = self.command(script).stdout(Stdio::piped()).spawn()?;
        let mut output = String::new();
        child
            .stdout
            .take()
            .map_or(Ok(0), |mut stdout| stdout.read_to_string(&mut output))?;
        let mut status = 0;
        // SAFETY: `rusage` is plain integers, and wait4 only writes to it and to `status`.
        let (waited, usage) = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (
                libc::wait4(child.id() as i32, &mut status, 0, &mut usage),
                usage,
            )
        };
        ensure!(waited > 0 && status == 0, "`{script}` failed");
        Ok(Measured {
            seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: [usage.ru_utime, usage.ru_stime]
                .iter()
                .map(|time| time.tv_sec as f64 + time.tv_usec as f64 * 1e-6)
                .sum(),
            peak_mb: usage.ru_maxrss as f64 * 1024e-6,
            output,
        })
    }

    /// The median time and the highest peak of each command. They take turns, so that a slow
    /// spell of the machine falls on all of them.
    pub fn rounds(
        &self,
        commands: usize,
        run: impl Fn(usize) -> Result<Measured>,
    ) -> Result<Vec<Measured>> {
        let mut samples = vec![Vec::new(); commands];
        for _ in 0..self.runs {
            for (command, samples) in samples.iter_mut().enumerate() {
                samples.push(run(command)?);
            }
        }
        let median = |mut samples: Vec<Measured>| {
            samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            let peak_mb = samples
                .iter()
                .map(|sample| sample.peak_mb)
                .fold(0.0, f64::max);
            Measured {
                peak_mb,
                ..samples.swap_remove(samples.len() / 2)
            }
        };
        Ok(samples.into_iter().map(median).collect())
    }

    /// Measures and prints the scripts. Each `ingest` starts with no store.
    pub fn compare<const N: usize>(&self, scripts: [String; N]) -> Result<[Measured; N]> {
        let measured = self.rounds(N, |index| {
            if scripts[index].contains("topnd ingest") {
                self.remove("store && sync")?;
            }
            self.once(&scripts[index])
        })?;
        scripts
            .iter()
            .zip(&measured)
            .for_each(|(script, measured)| println!("  {measured}  {script}"));
        Ok(std::array::from_fn(|index| measured[index].clone()))
    }

    pub fn report(&self, what: &str, value: f64, target: Target) {
        let (bound, limit, is_met) = match target {
            Target::AtMost(limit) => ("at most", limit, value <= limit),
            Target::AtLeast(limit) => ("at least", limit, value >= limit),
        };
        let verdict = format!(
            " ({bound} {limit}: {})",
            if is_met { "met" } else { "MISSED" }
        );
        println!(
            "=> {what}: {value:.2}{}",
            if self.full { &verdict } else { "" }
        );
    }

    pub fn store_bytes(&self) -> u64 {
        fs::metadata(self.path("store/counts.redb")).map_or(0, |file| file.blocks() * 512)
    }

    /// Runs `script`, and returns the highest value that `sample` gave, of the process, meanwhile.
    pub fn watch(&self, script: &str, sample: impl Fn(u32) -> u64) -> Result<u64> {
        let mut child = self
            .command(&format!("exec {script}"))
            .stdout(Stdio::null())
            .spawn()?;
        let mut highest = 0;
        loop {
            highest = highest.max(sample(child.id()));
            if let Some(status) = child.try_wait()? {
                ensure!(status.success(), "`{script}` failed");
                return Ok(highest);
            }
            thread::sleep(Duration::from_millis(4));
        }
    }
}
