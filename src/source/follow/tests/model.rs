//! Random histories against the true counts.
//!
//! The follower is driven a step at a time, so that writes and the stages of a rotation fall
//! between its own. Left out is only what nobody could know: no generation is deleted unread, and
//! lines written between a copy and its truncation are distinct and are seen before it. Under names
//! that nobody foresaw, lines are distinct and some of each generation is seen before its rotation.
//! A log that is replaced or copied has distinct lines, and enough of them have been read to know it by.

use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use fastrand::Rng;

use super::*;
use crate::source::tests::{bzip2, xz};

const HISTORIES: u64 = 400;
const RARE_HISTORIES: [u64; 4] = [
    // A late reader has to find a generation in a `.gzip` that no pattern matches.
    2851, // A search falls between a rotation's rename and its new file.
    3827, // A reader is added while the original of a copy is deleted and still open.
    6177, // Two archives start like a deleted file that is still to be read to its end.
    8045,
];

struct Model {
    rig: Rig,
    rng: Rng,
    pattern: &'static str,
    is_repetitive: bool,
    is_dated: bool,
    is_unforeseen: bool,
    saves_by_rename: bool,
    /// The content of each rotated file, newest first, and of the live one.
    archives: Vec<(Archive, String)>,
    live: String,
    /// For each reader, the lines that it was given and that are no longer on disk.
    gone: Vec<String>,
    /// For each reader, the lines that an edit has put behind its cursor.
    passed: Vec<String>,
    /// Enough of the live file has been read to know it by.
    is_known: bool,
    /// Some archives are copies of the live file.
    is_copied: bool,
    expects_gaps: bool,
    serial: u64,
    began: SystemTime,
    history: Vec<&'static str>,
}

struct Archive {
    day: u64,
    /// It is the very file that was live, so a writer can still have it open.
    was_renamed: bool,
    is_copy: bool,
    suffix: &'static str,
}

impl Model {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let pattern = if rng.bool() { "f" } else { "f*" };
        let mut rig = Rig::new(&[pattern]);
        rig.options.limits.chunk_bytes = [16, 300, 5000][rng.usize(..3)];
        rig.delays.tick = NEVER;
        rig.delays.copying = NEVER;
        let is_unforeseen = seed % 4 == 3;
        rig.write("f", "");
        rig.sync();
        Self {
            rig,
            pattern,
            is_repetitive: rng.bool() && !is_unforeseen,
            is_unforeseen,
            saves_by_rename: seed < HISTORIES && seed.is_multiple_of(3),
            is_dated: rng.bool(),
            rng,
            archives: Vec::new(),
            live: String::new(),
            gone: vec![String::new()],
            passed: vec![String::new()],
            is_known: false,
            is_copied: false,
            expects_gaps: false,
            serial: 0,
            began: SystemTime::now(),
            history: Vec::new(),
        }
    }

    fn act(&mut self) {
        let (name, action): (_, fn(&mut Self)) = match self.rng.u32(..33) {
            0..=5 => ("write", Self::write),
            6..=7 => ("create", Self::rotate_by_rename),
            8..=9 => ("copytruncate", Self::copy_truncate),
            10 => ("renamecopy", Self::rename_copy),
            11..=12 => ("compress", Self::compress),
            13 => ("write late", Self::write_late),
            14 => ("expire", Self::expire),
            15..=16 => ("kill", |model| model.rig.kill()),
            17 => ("change readers", Self::change_readers),
            18 => ("write after NULs", Self::write_after_nuls),
            19 => ("unpack for a while", Self::unpack_for_a_while),
            20 => ("change handles", Self::change_handles),
            21 => ("reload", |model| model.rig.reload()),
            22..=23 if !self.is_repetitive => ("pull", Self::pull),
            24..=26 if !self.is_repetitive => ("edit", Self::edit),
            27..=28 if !self.is_repetitive && !self.is_unforeseen => ("copy", Self::copy),
            29 if !self.is_repetitive && !self.is_copied => {
                ("delete while written", Self::delete_while_written)
            }
            30 if !self.is_repetitive && !self.is_unforeseen => ("repair", Self::repair),
            _ => ("sync", |model| model.rig.sync()),
        };
        self.history.push(name);
        action(self);
        self.run_a_little();
    }

    fn run_a_little(&mut self) {
        let is_down = self.rig.follower.is_none() && self.rng.u32(..8) > 0;
        if is_down || self.rng.bool() {
            return;
        }
        for _ in 0..self.rng.u32(..40) {
            let follower = self.rig.follower();
            follower.discovery.next_sweep = Instant::now();
            match self.rng.u32(..12) {
                0 => follower.discovery.request(SweepExtent::Everything),
                1 => follower.tick(),
                2..=6 => _ = follower.look(),
                7 => _ = follower.examine(),
                8 => _ = self.rig.commit(),
                _ if follower.demand.is_starting => {}
                _ => {
                    let piece = follower.read();
                    self.rig.uncommitted.extend(piece);
                }
            }
        }
    }

    fn text(&mut self) -> String {
        let count = if self.rng.u32(..10) == 0 {
            700
        } else {
            self.rng.usize(1..4)
        };
        let mut text = String::new();
        for _ in 0..count {
            self.serial += 1;
            match self.rng.u32(..50) {
                0 => text += &"x".repeat(400),
                1 => text += "\0\0\0",
                _ => {}
            }
            text += &if self.is_repetitive {
                self.rng.u8(..2).to_string()
            } else {
                format!("line-{}", self.serial)
            };
            text += if self.rng.u32(..9) == 0 { "\r\n" } else { "\n" };
        }
        text
    }

    fn write(&mut self) {
        let mut text = self.text();
        if self.rng.u32(..4) == 0 {
            text += &if self.is_repetitive {
                "part".into()
            } else {
                format!("part-{}-", self.serial)
            };
        }
        self.append(&text);
    }

    fn append(&mut self, text: &str) {
        self.rig.write("f", text);
        self.live += text;
    }

    /// Makes sure that the live file can be told from any other log, and that its last line is whole.
    fn make_known(&mut self) {
        let text = self.text();
        self.append(&text);
        if !self.is_known {
            let text: String = (0..30)
                .map(|_| format!("{:x}\n", self.rng.u64(..)))
                .collect();
            self.append(&text);
            self.sync_everyone();
            self.is_known = true;
        }
    }

    /// By a new file, or in place and slowly.
    fn pull(&mut self) {
        self.make_known();
        let text = self.text();
        self.live += &text;
        if self.rng.bool() || self.is_copied {
            return self.rig.replace("f", &self.live);
        }
        self.rig.sync();
        let content = self.live.clone();
        let (first, second) = content.as_bytes().split_at(self.rng.usize(..content.len()));
        self.rig.truncate("f");
        for part in [first, second] {
            self.run_a_little();
            self.rig.write("f", part);
        }
    }

    /// Deletes, changes or inserts lines among those that every reader has had.
    fn edit(&mut self) {
        self.is_known = false;
        self.make_known();
        if self.rng.bool() {
            self.rig.kill();
        }
        let text = self.text();
        let mut lines: Vec<_> = self.live.split_inclusive('\n').map(String::from).collect();
        let at = self.rng.usize(..lines.len() - 1);
        let new = format!("edit-{}\n", self.serial);
        let (old, new) = match self.rng.u32(..4) {
            0 => (0..at.min(lines.len() - 20), None),
            1 => (at..at + 1, None),
            2 => (at..at + 1, Some(new)),
            _ => (at..at, Some(new)),
        };
        let old: String = lines.splice(old, new.clone()).collect();
        self.gone.iter_mut().for_each(|gone| *gone += &old);
        (self.passed.iter_mut()).for_each(|passed| passed.extend(new.clone()));
        self.append(&text);
        self.live = lines.concat() + &text;
        let content = self.live.clone();
        match (self.saves_by_rename, self.rng.bool()) {
            (false, true) => self.rig.replace("f", content),
            (false, false) => fs::write(self.rig.path("f"), content).unwrap(),
            (true, true) => self.save_after_rename(&content),
            (true, false) => self.save_before_rename(&content),
        }
    }

    /// As an editor does.
    fn save_after_rename(&mut self, content: &str) {
        let backup = ["f~", "f.tmp"][self.rng.usize(..2)];
        self.rig.rename("f", backup);
        self.run_a_little();
        self.rig.truncate("f");
        self.run_a_little();
        self.rig.write("f", content);
        self.rig.sync();
        self.rig.delete(backup);
        self.rig.sync();
    }

    /// As `sed 5d f >f.new; mv f.new f` does.
    fn save_before_rename(&mut self, content: &str) {
        self.rig.truncate("f.new");
        self.run_a_little();
        self.rig.write("f.new", content);
        self.run_a_little();
        self.rig.rename("f.new", "f");
    }

    /// As logrotate's `copy` does.
    fn copy(&mut self) {
        self.make_known();
        let content = self.live.clone();
        let name = self.shift();
        self.archives[0].0.is_copy = true;
        self.write_slowly(&name, content.as_bytes());
        self.live = content;
        self.is_known = true;
        self.is_copied = true;
        self.write();
    }

    fn delete_while_written(&mut self) {
        let mut writer = self.rig.appender("f");
        self.write();
        self.sync_everyone();
        self.rig.delete("f");
        for _ in 0..2 {
            self.rig.sync();
            if self.rng.bool() {
                self.rig.reload();
            }
            let text = self.text();
            writer.write_all(text.as_bytes()).unwrap();
            self.live += &text;
        }
        drop(writer);
        self.rig.truncate("f");
        self.rig.sync();
        let content = std::mem::take(&mut self.live);
        self.gone.iter_mut().for_each(|gone| *gone += &content);
        self.is_known = false;
        self.write();
        self.rig.sync();
    }

    /// The live file is rotated into a damaged archive, and later a good one takes its place.
    fn repair(&mut self) {
        self.make_known();
        self.sync_everyone();
        self.rig.kill();
        self.write();
        let name = self.shift() + ".gz";
        self.archives[0].0.suffix = ".gz";
        let good = gzip(self.archives[0].1.as_bytes());
        let mut bad = good.clone();
        bad[self.rng.usize(10..good.len() - 10)] ^= 0x55;
        self.rig.write(&name, bad);
        self.rig.delete("f");
        self.rig.truncate("f");
        self.rig.sync();
        self.rig.replace(&name, good);
        self.rig.sync();
        self.expects_gaps = true;
    }

    /// As on NFS, the size comes before the data.
    fn write_after_nuls(&mut self) {
        let text = self.text();
        self.rig.write("f", vec![0; text.len()]);
        self.run_a_little();
        let file = File::options()
            .write(true)
            .open(self.rig.path("f"))
            .unwrap();
        file.write_all_at(text.as_bytes(), self.live.len() as u64)
            .unwrap();
        self.live += &text;
    }

    /// As `docker logs` does, or logrotate with an archive that is in its way.
    fn unpack_for_a_while(&mut self) {
        let index = self.rng.usize(..3);
        let Some((
            Archive {
                suffix: ".gz" | ".xz",
                ..
            },
            content,
        )) = self.archives.get(index)
        else {
            return;
        };
        let name = self.name(index);
        let content = content.clone();
        let name = name + [".tmp", "-2026122606.backup"][self.rng.usize(..2)];
        self.sync_everyone();
        self.write_slowly(&name, content.as_bytes());
        self.rig.sync();
        self.rig.delete(&name);
    }

    /// As a new mount does. A file too short to be known by its content has to be unchanged.
    fn change_handles(&mut self) {
        self.sync_everyone();
        if self.archives.iter().all(|(_, content)| !content.is_empty()) && self.live.len() > 300 {
            self.rig
                .change_handles(["born", "kernel"][self.rng.usize(..2)]);
            for (archive, content) in &mut self.archives {
                archive.was_renamed &= content.len() > 300;
            }
            self.write();
            self.sync_everyone();
        }
    }

    fn write_late(&mut self) {
        let text = self.text();
        let name = self.name(0);
        if let Some((
            Archive {
                suffix: "",
                was_renamed: true,
                ..
            },
            content,
        )) = self.archives.first_mut()
            && content.ends_with('\n')
        {
            self.rig.write(&name, &text);
            *content += &text;
        }
    }

    fn name(&self, index: usize) -> String {
        match self.archives.get(index) {
            Some((Archive { day, suffix, .. }, _)) => match (self.is_dated, self.is_unforeseen) {
                (true, false) => format!("f-20260101-{day:06}{suffix}"),
                (false, false) => format!("f.{}{suffix}", index + 1),
                (true, true) => format!("f{day:06}{suffix}"),
                (false, true) => format!("f.{}.old{suffix}", index + 1),
            },
            None => String::new(),
        }
    }

    /// Makes room for the live file's content, and returns the name that it is to have.
    fn shift(&mut self) -> String {
        if self.is_unforeseen {
            self.write();
            self.sync_everyone();
            self.write();
        }
        let before: Vec<_> = (0..self.archives.len())
            .map(|index| self.name(index))
            .collect();
        self.serial += 1;
        self.is_known = false;
        self.is_copied = false;
        let archive = Archive {
            day: self.serial,
            was_renamed: false,
            is_copy: false,
            suffix: "",
        };
        self.archives
            .insert(0, (archive, std::mem::take(&mut self.live)));
        for (index, name) in before.iter().enumerate().rev() {
            self.rig.rename(name, &self.name(index + 1));
            if self.rng.u32(..4) == 0 {
                self.run_a_little();
            }
        }
        self.name(0)
    }

    /// Gives the newest archive a time of its own, as it would have if rotations were not instant.
    /// It is only minutes ahead, or a file that is made from it would seem too old to be its copy.
    fn date(&self, name: &str) {
        let time = self.began + Duration::from_secs(300) + Duration::from_millis(self.serial);
        self.rig.appender(name).set_modified(time).unwrap();
    }

    fn rotate_by_rename(&mut self) {
        let name = self.shift();
        self.rig.rename("f", &name);
        self.archives[0].0.was_renamed = true;
        self.date(&name);
        self.run_a_little();
        self.rig.truncate("f");
    }

    fn write_slowly(&mut self, name: &str, bytes: &[u8]) {
        let (first, second) = bytes.split_at(self.rng.usize(..=bytes.len()));
        self.rig.write(name, first);
        self.run_a_little();
        self.rig.write(name, second);
        self.date(name);
        self.run_a_little();
    }

    fn copy_truncate(&mut self) {
        let name = self.shift();
        let content = self.archives[0].1.clone();
        self.write_slowly(&name, content.as_bytes());
        if !self.is_repetitive && content.ends_with('\n') && self.rng.u32(..4) == 0 {
            let text = self.text();
            self.rig.write("f", &text);
            self.sync_everyone();
            self.gone.iter_mut().for_each(|gone| *gone += &text);
            // If the truncation goes unseen, the log has outlived its last copy and then vanished.
            self.expects_gaps |= content.len() > 300;
        }
        self.rig.truncate("f");
    }

    fn rename_copy(&mut self) {
        let name = self.shift();
        self.rig.rename("f", "f.tmp");
        self.rig.truncate("f");
        self.run_a_little();
        self.write_slowly(&name, self.archives[0].1.clone().as_bytes());
        self.rig.delete("f.tmp");
    }

    fn compress(&mut self) {
        let index = self.rng.usize(..3);
        let name = self.name(index);
        let Some((
            Archive {
                suffix: suffix @ "",
                ..
            },
            content,
        )) = self.archives.get_mut(index)
        else {
            return;
        };
        let packed;
        (*suffix, packed) = match self.rng.u32(..8) {
            0 if self.is_unforeseen => (".gzip", gzip(content.as_bytes())),
            0..=3 => (".gz", gzip(content.as_bytes())),
            4 => (".xz", xz(content.as_bytes())),
            5 => (".bz2", bzip2(content.as_bytes())),
            _ => (".zst", zstd::encode_all(content.as_bytes(), 1).unwrap()),
        };
        self.serial += 1;
        self.write_slowly(&self.name(index), &packed);
        self.rig.delete(&name);
    }

    fn expire(&mut self) {
        if self.archives.len() < 3 {
            return;
        }
        self.sync_everyone();
        self.rig.delete(&self.name(self.archives.len() - 1));
        if let Some((Archive { is_copy: false, .. }, content)) = self.archives.pop() {
            (self.gone.iter_mut()).for_each(|gone| *gone += &format!("{content}\n"));
        }
    }

    fn subscribe(&mut self, is_in: impl FnMut(&u32) -> bool) {
        let patterns = [self.pattern];
        let readers = (0..self.gone.len() as u32).filter(is_in);
        self.rig.subscribe(
            &readers
                .map(|reader| (reader, &patterns[..]))
                .collect::<Vec<_>>(),
        );
    }

    fn change_readers(&mut self) {
        if self.gone.len() < 3 && self.rng.bool() {
            self.gone.push(String::new());
            self.passed.push(String::new());
        }
        let absent = self.rng.u32(..4);
        self.subscribe(|&reader| reader != absent);
    }

    fn sync_everyone(&mut self) {
        if self.rig.subscriptions.len() < self.gone.len() {
            self.subscribe(|_| true);
        }
        self.rig.sync();
    }

    fn truth(&self, reader: usize) -> Counts {
        let contents = self
            .archives
            .iter()
            .filter(|(archive, _)| !archive.is_copy)
            .map(|(_, content)| content)
            .chain([&self.gone[reader]]);
        let lines = contents
            .flat_map(|content| content.lines())
            .map(|line| line.trim_start_matches('\0'));
        let lines = lines.filter(|&line| {
            !line.is_empty() && !self.passed[reader].lines().any(|new| new == line)
        });
        tally(lines.map(|line| {
            if line.len() > self.rig.options.limits.max_line {
                OVERLONG
            } else {
                line
            }
        }))
    }

    /// The lines whose counts are wrong: reader, line, true count and count.
    fn errors(&self) -> Vec<(usize, String, u64, u64)> {
        let mut errors = Vec::new();
        for reader in 0..self.gone.len() {
            let truth = self.truth(reader);
            let counts = self.rig.counts(reader as u32);
            for line in truth
                .keys()
                .chain(counts.keys().filter(|line| !truth.contains_key(*line)))
            {
                let [expected, counted] =
                    [&truth, &counts].map(|counts| counts.get(line).copied().unwrap_or(0));
                errors.extend(
                    (expected != counted).then(|| (reader, line.clone(), expected, counted)),
                );
            }
        }
        errors.truncate(5);
        errors
    }
}

#[test]
fn random_histories_give_the_true_counts() {
    for seed in (0..HISTORIES).chain(RARE_HISTORIES) {
        let mut model = Model::new(seed);
        for _ in 0..model.rng.u32(3..30) {
            model.act();
        }
        model.rotate_by_rename();
        model.sync_everyone();
        let story = format!("seed {seed}: {:?} {:#?}", model.history, model.rig.notices);
        assert_eq!(model.errors(), [], "{story}");
        assert!(
            model.expects_gaps || model.rig.status().gap_count == 0,
            "{story}"
        );
    }
}
