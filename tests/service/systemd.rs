//! The shipped unit, judged by `systemd-analyze` and run by a real `systemd --user`.

use std::os::unix::process::CommandExt;

use crate::NOBODY;
use crate::common::{BINARY, Ran, Sandbox};

const UNIT: &str = include_str!("../../systemd/topnd.service");

#[test]
#[ignore = "needs systemd"]
fn the_unit_verifies_and_scores_2_or_better() {
    let sandbox = Sandbox::new();
    sandbox.write("topnd.service", UNIT.replace("/usr/bin/topnd", BINARY));
    let verified =
        sandbox.shell("systemd-analyze verify --recursive-errors=no --man=no ./topnd.service");
    assert_eq!(verified.ok() + &verified.stderr, "");
    sandbox
        .shell("systemd-analyze security --offline=true --threshold=20 ./topnd.service")
        .ok();
}

#[test]
#[ignore = "needs systemd, unshare and user namespaces"]
fn systemd_starts_reloads_restarts_and_stops_the_unit() {
    // A user's manager can change neither user nor mounts. The system call filters stay.
    const PRIVILEGED: [&str; 7] = [
        "User=",
        "Group=",
        "Supplementary",
        "Protect",
        "Private",
        "Proc",
        "IPAddress",
    ];
    let sandbox = Sandbox::new();
    let home = sandbox.path("").display().to_string();
    let lines = UNIT.split_inclusive('\n');
    let unit: String = lines
        .filter(|line| !PRIVILEGED.iter().any(|key| line.starts_with(key)))
        .collect();
    let unit = unit
        .replace("/usr/bin/", &home)
        .replace("/etc/topnd/", &home);
    sandbox.write(
        "topnd.service",
        unit + "[Service]\nWatchdogSec=5\nRestartSec=1\nLimitCORE=0\n",
    );
    sandbox.write("user-manager.sh", include_str!("user-manager.sh"));
    sandbox
        .shell(&format!("install '{BINARY}' topnd; chmod -R a+rwX ."))
        .ok();

    let mut unshare = sandbox.program("unshare");
    unshare.args([
        "-Urmpn",
        "--fork",
        "--kill-child",
        "--mount-proc",
        "bash",
        "user-manager.sh",
    ]);
    if rustix::process::geteuid().is_root() {
        unshare.uid(NOBODY).gid(NOBODY);
    }
    let ran = Ran::from(unshare.env_remove("TOPND_STORE").output().unwrap());
    assert_eq!(ran.ok(), "done\n");
}
