//! Real nginx under load, rotated by real logrotate, with the daemon killed at random.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::common::{Process, Sandbox, eventually};
use crate::{Counts, side_by_side};

const ROTATIONS: usize = 6;
const MOST_REQUESTS: usize = 5000;

struct Mode {
    seed: u64,
    directives: &'static str,
    /// logrotate itself loses lines that are written while it works, so the load waits for it.
    is_lossy: bool,
}

fn start_nginx(sandbox: &Sandbox) -> (Process, SocketAddr) {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path scratch;"));
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ {} access_log access.log; server {{ listen {address}; return 204; }} }}",
        scratch.concat()
    );
    sandbox.write("nginx.conf", config);
    let mut nginx = sandbox.program("nginx");
    nginx
        .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
        .arg(sandbox.path(""));
    let nginx = sandbox.spawn(&mut nginx);
    // Written once it has the port.
    eventually(true, || sandbox.path("nginx.pid").exists());
    (nginx, address)
}

/// nginx has logged the request by the time it closes the connection.
fn request(address: SocketAddr, page: u32, number: usize) {
    let mut stream = TcpStream::connect(address).unwrap();
    let request = format!("GET /page/{page} HTTP/1.0\r\nUser-Agent: load/{number}\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_end(&mut Vec::new()).unwrap();
}

fn check(mode: &Mode) {
    let sandbox = Sandbox::new();
    let (nginx, address) = start_nginx(&sandbox);
    let config = format!(
        "{} {{\nrotate 99\n{}\npostrotate\nkill -USR1 {}\nendscript\n}}\n",
        sandbox.path("access.log").display(),
        mode.directives,
        nginx.0.id()
    );
    sandbox.write("logrotate.conf", config);
    let start = || sandbox.start(&["run", "-k", "path", "access.log"]);
    let mut daemon = Some(start());
    sandbox.awaits_daemon();

    let (mut rng, turn) = (Rng::with_seed(mode.seed), Mutex::new(()));
    let (mut pages, mut requests) = (rng.fork(), 0);
    thread::scope(|scope| {
        let upheaval = scope.spawn(|| {
            for _ in 0..ROTATIONS {
                // Over a second in all, since dated names must differ.
                for _ in 0..3 {
                    thread::sleep(Duration::from_millis(rng.u64(350..700)));
                    if rng.bool() {
                        daemon = daemon.take().is_none().then(start);
                    }
                }
                let _alone = mode.is_lossy.then(|| turn.lock().unwrap());
                sandbox.shell("logrotate -f -s state logrotate.conf").ok();
            }
        });
        while !upheaval.is_finished() && requests < MOST_REQUESTS {
            thread::sleep(Duration::from_millis(2));
            let _turn = turn.lock().unwrap();
            request(address, pages.u32(..300), requests);
            requests += 1;
        }
    });

    let rows = sandbox
        .shell("zcat -f access.log* | cut -d ' ' -f 7 | sort | uniq -c")
        .ok();
    let rows = rows
        .lines()
        .map(|row| row.trim_start().split_once(' ').unwrap());
    let expected: Counts = rows
        .map(|(count, key)| (key.to_owned(), count.parse().unwrap()))
        .collect();
    assert_eq!(expected.values().sum::<u64>(), requests as u64);
    assert_eq!(
        sandbox.shell("ls access.log?*").ok().lines().count(),
        ROTATIONS
    );
    let daemon = daemon.unwrap_or_else(start);
    sandbox.awaits_daemon();
    sandbox.awaits_status("/views/0/tallies/read", requests);
    assert!(daemon.stop().success());
    sandbox.ok(&["ingest", "-k", "path", "access.log"]);
    assert_eq!(sandbox.counts(), expected, "{}", sandbox.log());
    assert_eq!(sandbox.status()["gapCount"], 0, "{}", sandbox.log());
}

#[test]
#[ignore = "needs nginx and logrotate"]
fn counts_equal_sort_and_uniq_over_all_generations_in_every_mode_of_logrotate() {
    let mode = |seed, directives, is_lossy| {
        (
            directives,
            Mode {
                seed,
                directives,
                is_lossy,
            },
        )
    };
    let modes = [
        mode(1, "create", false),
        mode(2, "create\ncompress\ndelaycompress", false),
        mode(3, "create\ndateext\ndateformat -%Y%m%d-%s", false),
        mode(4, "create\ncompress", true),
        mode(5, "copytruncate", true),
        mode(6, "copytruncate\ncompress", true),
        mode(7, "renamecopy", true),
    ];
    side_by_side(&modes, check);
}
