//! What the recording thread and the viewing thread share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::Result;
use memlat_analysis::Recording;
use memlat_analysis::model::ids::Nanos;
use memlat_analysis::model::sample::Batch;
use memlat_analysis::model::sideband::Sideband;
use nix::time::ClockId;

use super::binaries::OpenBinaries;
use super::window::TopWindow;
use crate::machine::processes;
use crate::output::say;
use crate::record::{self, Beginning, RecordSink};

/// How soon the view notices that the recording has ended, or that the terminal has a new size.
pub const TICK: Duration = Duration::from_millis(100);
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
/// Unless the user sets the interval, it is at least this many times what a refresh costs.
const INTERVAL_PER_COST: u32 = 70;

#[derive(Default)]
pub struct Live {
    window: OnceLock<(Mutex<TopWindow>, Arc<OpenBinaries>)>,
    /// The recorder's latest message, while the terminal is not its to write on.
    message: Mutex<Option<String>>,
    /// Either thread sets it, and then both end.
    is_over: AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Live {
    /// The window as it is now. Drop the last one first, so that this one can take over its open binaries.
    pub fn recording(&self) -> Recording {
        let (window, binaries) = self.window.wait();
        binaries.start_window();
        lock(window).recording().with_binaries(binaries.clone())
    }

    pub fn take_message(&self) -> Option<String> {
        lock(&self.message).take()
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    /// Ends both threads when it is dropped, also by a panic.
    pub fn end_on_drop(&self) -> impl Drop {
        struct Guard<'a>(&'a AtomicBool);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        Guard(&self.is_over)
    }
}

/// Fills the window.
pub struct LiveSink<'a> {
    live: &'a Live,
    length: Duration,
    /// This round's samples. They enter the window together with their side-band records.
    arriving: Mutex<Batch>,
    /// Lets the view begin, and is then taken.
    start_view: Option<Sender<()>>,
    is_interactive: bool,
}

impl<'a> LiveSink<'a> {
    pub fn new(live: &'a Live, length: Duration, start_view: Sender<()>, is_interactive: bool) -> Self {
        Self { live, length, arriving: Mutex::default(), start_view: Some(start_view), is_interactive }
    }
}

impl RecordSink for LiveSink<'_> {
    fn begin(&mut self, beginning: Beginning) -> Result<()> {
        let window = TopWindow::new(beginning.header, self.length.as_nanos() as Nanos);
        self.live.window.get_or_init(|| (Mutex::new(window), Arc::new(OpenBinaries::new(beginning.binaries))));
        Ok(())
    }

    fn started(&mut self) -> Result<()> {
        Ok(self.start_view.take().map_or(Ok(()), |view| view.send(()))?)
    }

    fn samples(&self, _drainer: usize, batch: &Batch) {
        lock(&self.arriving).append(batch, 0..batch.len);
    }

    fn end_round(&mut self, sideband: Vec<Sideband>, flush: bool) -> bool {
        let mut window = lock(&self.live.window.wait().0);
        let mut arriving = lock(&self.arriving);
        window.add(&arriving, sideband, record::now());
        arriving.clear();
        if flush {
            window.advance(processes::is_running);
        }
        !self.live.is_over()
    }

    fn tell(&mut self, message: &str) {
        if self.is_interactive && self.start_view.is_none() {
            *lock(&self.live.message) = Some(message.to_owned());
        } else {
            say(format_args!("memlat: {message}"));
        }
    }
}

/// The time between refreshes.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    chosen: Option<Duration>,
    /// The CPU time of the last two refreshes. One alone may have had to read a new binary.
    costs: [Duration; 2],
}

impl Pace {
    pub fn new(chosen: Option<Duration>) -> Self {
        Self { chosen, costs: [Duration::ZERO; 2] }
    }

    pub(super) fn interval(&self) -> Duration {
        let affordable = self.costs[0].min(self.costs[1]) * INTERVAL_PER_COST;
        self.chosen.unwrap_or(affordable.clamp(USUAL_INTERVAL, LONGEST_INTERVAL))
    }

    /// Runs a refresh, and notes its cost.
    pub(super) fn time<T>(&mut self, refresh: impl FnOnce() -> T) -> T {
        let cpu_time = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from);
        let start = cpu_time();
        let result = refresh();
        self.costs = [self.costs[1], cpu_time().saturating_sub(start)];
        result
    }
}
