//! Histories of writes, rotations and crashes on which other log followers have lost or repeated
//! lines. The live file is `f`.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::thread;
use std::time::Duration;

use crate::common::{Process, Sandbox, Signal, eventually};
use crate::{NOBODY, side_by_side, tally};

struct Scene {
    sandbox: Sandbox,
    patterns: &'static [&'static str],
    daemon: Option<Process>,
    /// The lines that must be counted.
    truth: String,
}

impl Scene {
    fn following(patterns: &'static [&'static str]) -> Scene {
        Scene {
            sandbox: Sandbox::new(),
            patterns,
            daemon: None,
            truth: String::new(),
        }
    }

    /// A daemon on `f` that has committed `words`.
    fn after(words: &str) -> Scene {
        let mut scene = Scene::following(&["f"]);
        scene.add(words).start().sync();
        scene
    }

    fn add(&mut self, words: &str) -> &mut Scene {
        self.add_to("f", words)
    }

    /// Appends each word as a line.
    fn add_to(&mut self, name: &str, words: &str) -> &mut Scene {
        self.write(name, &format!("{}\n", words.replace(' ', "\n")), words)
    }

    /// Appends `bytes`, which complete the lines `words`.
    fn write(&mut self, name: &str, bytes: &str, words: &str) -> &mut Scene {
        self.sandbox.append(name, bytes);
        self.truth
            .extend(words.split_whitespace().flat_map(|word| [word, "\n"]));
        self
    }

    fn shell(&mut self, script: &str) -> &mut Scene {
        self.sandbox.shell(script).ok();
        self
    }

    fn rotate(&mut self) -> &mut Scene {
        self.shell("if [ -e f.1 ]; then mv f.1 f.2; fi; mv f f.1; : > f")
    }

    fn copy_and_truncate(&mut self) -> &mut Scene {
        self.shell("cp f f.1; : > f")
    }

    fn start(&mut self) -> &mut Scene {
        self.daemon = Some(self.sandbox.start(&[&["run"], self.patterns].concat()));
        self
    }

    #[track_caller]
    fn sync(&mut self) -> &mut Scene {
        self.sandbox.awaits_daemon();
        self.sandbox.awaits(&self.truth);
        self
    }

    fn kill(&mut self) -> &mut Scene {
        self.daemon = None;
        self
    }

    fn signal(&mut self, signal: Signal) -> &mut Scene {
        self.daemon.as_ref().unwrap().signal(signal);
        self
    }

    /// `ingest` settles whatever the daemon had put off, so a late double count shows too.
    #[track_caller]
    fn check(&mut self) {
        self.sync();
        assert!(self.daemon.take().unwrap().stop().success());
        self.sandbox.ok(&[&["ingest"], self.patterns].concat());
        assert_eq!(self.sandbox.counts(), tally(&self.truth));
        self.sandbox.ok(&["verify"]);
    }
}

fn play(scenarios: &[(&str, fn())]) {
    side_by_side(scenarios, |scenario| scenario());
}

#[test]
fn files_are_told_apart_by_identity_and_not_by_looks() {
    play(&[
        ("a new file reuses the inode", || {
            Scene::after("a")
                .kill()
                .shell("rm f")
                .add("a b")
                .start()
                .check()
        }),
        ("two files start alike", || {
            Scene::following(&["f", "g"])
                .add("h a")
                .add_to("g", "h b")
                .start()
                .check()
        }),
        ("a file is tiny", || Scene::after("a").check()),
        ("a link and its target are both followed", || {
            Scene::following(&["f", "g"])
                .shell(": > f; ln -s f g")
                .start()
                .sync()
                .add("a")
                .check()
        }),
        ("a link is swapped and the old target grows", || {
            let mut scene = Scene::following(&["cur"]);
            scene.shell("ln -s v1 cur").add_to("v1", "a").start().sync();
            scene
                .shell(": > v2; ln -sfn v2 cur")
                .add_to("cur", "b")
                .add_to("v1", "c")
                .check()
        }),
    ]);
}

#[test]
fn truncation_loses_and_repeats_nothing() {
    play(&[
        ("emptied and given the same line", || {
            Scene::after("a a a").shell(": > f").add("a").check()
        }),
        ("emptied while down", || {
            let mut scene = Scene::after("a a a a a a a a a");
            scene
                .kill()
                .shell(": > f")
                .add("b")
                .start()
                .sync()
                .kill()
                .start()
                .check()
        }),
        ("regrown past the old offset", || {
            let mut scene = Scene::after("a a");
            scene
                .signal(Signal::STOP)
                .shell(": > f")
                .add("bbbbb c")
                .signal(Signal::CONT)
                .check()
        }),
        ("copied with an unread tail", || {
            let mut scene = Scene::after("a");
            scene
                .signal(Signal::STOP)
                .add("b")
                .copy_and_truncate()
                .add("c")
                .signal(Signal::CONT)
                .check()
        }),
        ("written without O_APPEND", || {
            let mut scene = Scene::following(&["f"]);
            let mut writer = File::create(scene.sandbox.path("f")).unwrap();
            writer.write_all(b"a\n").unwrap();
            scene.write("f", "", "a").start().sync().copy_and_truncate();
            writer.write_all(b"b\n").unwrap();
            scene.write("f", "", "b").check()
        }),
    ]);
}

#[test]
fn rotation_loses_and_repeats_nothing() {
    play(&[
        ("the glob matches the archive", || {
            Scene::following(&["f*"])
                .add("a")
                .start()
                .sync()
                .rotate()
                .add("b")
                .check()
        }),
        ("rotated twice while down", || {
            Scene::after("a")
                .kill()
                .add("b")
                .rotate()
                .add("c")
                .rotate()
                .add("d")
                .start()
                .check()
        }),
        ("compressed while down", || {
            let mut scene = Scene::after("a");
            scene
                .kill()
                .add("b")
                .rotate()
                .shell("gzip f.1")
                .start()
                .sync()
                .kill()
                .start()
                .check()
        }),
        ("a hundred quick rotations behind a link", || {
            let mut scene = Scene::following(&["link"]);
            scene.sandbox.write("f", "");
            symlink("f", scene.sandbox.path("link")).unwrap();
            scene.start().sync();
            for index in 0..100 {
                let archive = format!("f.20260301-12{:02}{:02}", index / 60, index % 60);
                scene.add("a");
                fs::rename(scene.sandbox.path("f"), scene.sandbox.path(archive)).unwrap();
                scene.sandbox.write("f", "");
                thread::sleep(Duration::from_millis(10));
            }
            scene.check()
        }),
        ("deleted with an unread tail", || {
            let mut scene = Scene::after("a");
            scene
                .signal(Signal::STOP)
                .add("b")
                .shell("rm f")
                .signal(Signal::CONT)
                .sync();
            let descriptors = format!("/proc/{}/fd", scene.daemon.as_ref().unwrap().0.id());
            eventually(false, || {
                let links = fs::read_dir(&descriptors).unwrap().flatten();
                let mut targets = links.flat_map(|link| fs::read_link(link.path()));
                targets.any(|target| target.ends_with("f (deleted)"))
            });
            scene.add("c").check()
        }),
        ("the new file is unreadable at first", || {
            let mut scene = Scene::following(&["f"]);
            scene.add("a").shell("chmod 644 f");
            if rustix::process::geteuid().is_root() {
                let mut daemon = scene.sandbox.command_as(NOBODY, NOBODY, &["run", "f"]);
                scene.daemon = Some(scene.sandbox.spawn(&mut daemon));
            } else {
                scene.start();
            }
            scene.sync().shell("mv f f.1; umask 577; : > f").add("b");
            scene.sandbox.awaits_status("/health", "sourceUnreadable");
            scene.shell("chmod 644 f").check();
            assert_eq!(scene.sandbox.log().matches("Permission denied").count(), 1);
        }),
        ("idle past every timeout", || {
            let mut scene = Scene::after("a");
            thread::sleep(Duration::from_secs(11));
            scene.add("b").check()
        }),
    ]);
}

#[test]
fn a_restart_resumes_at_the_start_of_a_line() {
    play(&[
        ("half a line", || {
            let mut scene = Scene::following(&["f"]);
            scene
                .write("f", "a\nb", "a")
                .start()
                .sync()
                .kill()
                .write("f", "c\n", "bc")
                .start()
                .check()
        }),
        ("a line past the limit", || {
            let mut scene = Scene::following(&["f"]);
            scene
                .add("a")
                .write("f", &format!("{}\n", "x".repeat(3 << 20)), "")
                .add("b");
            scene.start().sync().kill().start().check();
            assert_eq!(scene.sandbox.status()["views"][0]["tallies"]["rejected"], 1);
        }),
        ("mixed line endings", || {
            Scene::following(&["f"])
                .write("f", "a\r\nb\n", "a b")
                .start()
                .sync()
                .kill()
                .start()
                .check()
        }),
    ]);
}

#[test]
fn a_store_of_zeros_is_refused_and_nothing_is_recounted() {
    let mut scene = Scene::after("a");
    let store = scene.kill().sandbox.path("store/counts.redb");
    for length in [fs::metadata(&store).unwrap().len() as usize, 0] {
        fs::write(&store, vec![0; length]).unwrap();
        for command in [&["run", "f"][..], &["ingest", "f"], &["query"]] {
            scene.sandbox.run(command).exits(1, &["the store"]);
        }
        assert!(fs::read(&store).unwrap() == vec![0; length]);
    }
}
