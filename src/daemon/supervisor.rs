//! Signals from, and notifications to, whatever started the daemon.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// Makes a SIGHUP wait, or lets it through again. A reload that comes before [`Supervisor::install`]
/// would otherwise end the process.
pub fn defer_hangup(defers: bool) {
    let how = if defers {
        libc::SIG_BLOCK
    } else {
        libc::SIG_UNBLOCK
    };
    let mut signals = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set, and the old mask is not asked for.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), SIGHUP);
        libc::pthread_sigmask(how, signals.as_ptr(), std::ptr::null_mut());
    }
}

pub struct Supervisor {
    stop: Arc<AtomicBool>,
    reload: Arc<AtomicBool>,
    watchdog: Option<Duration>,
    fed_at: Instant,
}

impl Supervisor {
    pub fn install() -> io::Result<Supervisor> {
        let stop = Arc::default();
        let reload = Arc::default();
        for (signal, flag) in [(SIGTERM, &stop), (SIGINT, &stop), (SIGHUP, &reload)] {
            signal_hook::flag::register(signal, Arc::clone(flag))?;
        }
        defer_hangup(false);
        Ok(Supervisor {
            stop,
            reload,
            watchdog: sd_notify::watchdog_enabled(),
            fed_at: Instant::now(),
        })
    }

    pub fn stop_requested(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    pub fn reload_requested(&self) -> bool {
        self.reload.load(Ordering::Relaxed)
    }

    /// Whether a reload was asked for since the last call.
    pub fn take_reload(&self) -> bool {
        self.reload.swap(false, Ordering::Relaxed)
    }

    /// Called from the main loop, whose every step is short, so that a hang there is noticed.
    pub fn alive(&mut self) {
        if self
            .watchdog
            .is_some_and(|limit| self.fed_at.elapsed() >= (limit / 8).min(Duration::from_secs(5)))
        {
            self.fed_at = Instant::now();
            notify(&[NotifyState::Watchdog]);
        }
    }
}

/// Does nothing outside systemd.
pub fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        log::warn!("cannot notify systemd: {error}");
    }
}
