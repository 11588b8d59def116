//! Time: how much a call has had, and giving the thread back while it goes on.
//!
//! A call is charged the thread's CPU time and the time that it sleeps in WASI. It is not charged while other plugins
//! run, or while the kernel keeps the agent off the CPU, so that a throttled container does not fail good plugins.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use wasmtime::{Engine, EngineWeak, Store, UpdateDeadline};

/// How long a plugin runs before the others get their turn.
const SLICE: Duration = Duration::from_millis(4);
/// How many slices a plugin is given for a tick, however late the tick already is.
const ASSURED_SLICES: usize = 10;

/// Lets the plugins run until `is_done`, or until each has had its assured slices. Slices are CPU time, so unlike a
/// deadline they are not used up while the kernel keeps the agent off the CPU.
pub async fn grant_slices(is_done: impl Fn() -> bool) {
    for _ in 0..ASSURED_SLICES {
        if is_done() {
            return;
        }
        tokio::task::yield_now().await;
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// A thread that makes running guests look up now and then. It sleeps while none runs.
pub struct Ticker {
    engines: Mutex<Vec<EngineWeak>>,
    running: AtomicUsize,
    thread: Thread,
}

impl Ticker {
    pub fn start() -> std::io::Result<Arc<Self>> {
        let (send, receive) = std::sync::mpsc::channel::<Weak<Self>>();
        let thread = thread::Builder::new().name("epoch".into()).spawn(move || {
            let Ok(ticker) = receive.recv() else { return };
            loop {
                thread::sleep(SLICE / 2);
                match ticker.upgrade().map(|ticker| ticker.tick()) {
                    Some(true) => {}
                    Some(false) => thread::park(),
                    None => return,
                }
            }
        })?;
        let ticker = Arc::new(Self { engines: Mutex::default(), running: 0.into(), thread: thread.thread().clone() });
        let _ = send.send(Arc::downgrade(&ticker));
        Ok(ticker)
    }

    pub fn add(&self, engine: &Engine) {
        self.engines.lock().push(engine.weak());
    }

    /// Says whether a guest is running.
    fn tick(&self) -> bool {
        self.engines.lock().retain(|engine| engine.upgrade().map(|engine| engine.increment_epoch()).is_some());
        self.running.load(SeqCst) > 0
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.thread.unpark();
    }
}

#[derive(Default)]
struct Slice {
    /// The thread's CPU time, in nanoseconds, at which it is over.
    end: AtomicU64,
    /// Whether the call is pending because it was over, rather than because the guest sleeps.
    yielded: AtomicBool,
}

pub struct Meter {
    slice: Arc<Slice>,
    ticker: Arc<Ticker>,
}

impl Meter {
    pub fn attach<T>(store: &mut Store<T>, ticker: Arc<Ticker>) -> Self {
        let slice = Arc::<Slice>::default();
        let current = slice.clone();
        store.epoch_deadline_callback(move |_| {
            if cpu_time() < Duration::from_nanos(current.end.load(SeqCst)) {
                return Ok(UpdateDeadline::Continue(1));
            }
            current.yielded.store(true, SeqCst);
            // Unlike a plain wake-up, this lets timers and I/O in before the task runs again.
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        Self { slice, ticker }
    }

    /// The call's result, unless it took longer than `limit`, and the time that it took.
    pub async fn run<T>(&self, limit: Duration, call: impl Future<Output = T>) -> (Option<T>, Duration) {
        let (mut call, mut spent, mut asleep_since) = (pin!(call), Duration::ZERO, None::<Instant>);
        let mut alarm = pin!(None::<tokio::time::Sleep>);
        let outcome = poll_fn(|context| {
            spent += asleep_since.take().map(|since| since.elapsed()).unwrap_or_default();
            if spent >= limit {
                return Poll::Ready(None);
            }
            let start = cpu_time();
            self.slice.end.store((start + SLICE).as_nanos() as u64, SeqCst);
            self.ticker.running.fetch_add(1, SeqCst);
            self.ticker.thread.unpark();
            let poll = call.as_mut().poll(context);
            self.ticker.running.fetch_sub(1, SeqCst);
            spent += cpu_time().saturating_sub(start);

            if poll.is_pending() && !self.slice.yielded.swap(false, SeqCst) {
                asleep_since = Some(Instant::now());
                alarm.set(Some(tokio::time::sleep(limit.saturating_sub(spent))));
                if alarm.as_mut().as_pin_mut().is_some_and(|alarm| alarm.poll(context).is_ready()) {
                    return Poll::Ready(None);
                }
            }
            poll.map(Some)
        })
        .await;
        (outcome, spent)
    }
}
