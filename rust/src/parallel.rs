//! The thread pool, and interruption of long work.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

use crate::error::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Helpers wait this long for more work before they sleep. That spans a small M-step, and waking
/// one can take as long as its share of a small pass.
const WAKEFULNESS: Duration = Duration::from_micros(200);
const THREAD_VARIABLES: [&str; 3] = ["RHMM_NUM_THREADS", "RAYON_NUM_THREADS", "OMP_NUM_THREADS"];

/// Asked now and then, on calling threads only, whether to stop.
pub static INTERRUPT: OnceLock<fn() -> Result<()>> = OnceLock::new();
static NUM_THREADS: AtomicUsize = AtomicUsize::new(0);
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

thread_local! {
    /// Set while this thread works for a parallel `map`: whether that has been given up.
    static CANCELLED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
    static LAST_POLL: Cell<Instant> = Cell::new(Instant::now());
    static AWAKE_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn set_num_threads(count: usize) {
    NUM_THREADS.store(count, Relaxed);
}

pub fn num_threads() -> usize {
    if NUM_THREADS.load(Relaxed) == 0 {
        let read = |name| std::env::var(name).ok()?.split(',').next()?.trim().parse().ok();
        let asked = THREAD_VARIABLES.into_iter().filter_map(read).find(|&count| count > 0);
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        set_num_threads(asked.unwrap_or_else(cores));
    }
    NUM_THREADS.load(Relaxed)
}

fn pool(helpers: usize) -> Result<Arc<ThreadPool>> {
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    // A forked child has its parent's pool but not the threads, and must not touch it.
    std::mem::forget(slot.take_if(|(owner, _)| *owner != process));
    if let Some((_, pool)) = slot.as_ref().filter(|(_, p)| p.current_num_threads() >= helpers) {
        return Ok(pool.clone());
    }
    let pool = ThreadPoolBuilder::new().num_threads(helpers).build();
    let pool = pool.map_err(|error| Error::Invalid(format!("cannot start threads: {error}")))?;
    Ok(slot.insert((process, Arc::new(pool))).1.clone())
}

/// Fails if the work should stop. Cheap enough to call every few microseconds.
pub fn checkpoint() -> Result<()> {
    if CANCELLED.with_borrow(|flag| flag.as_ref().is_some_and(|flag| flag.load(Relaxed))) {
        return Err(Error::Cancelled);
    }
    poll()
}

fn poll() -> Result<()> {
    if rayon::current_thread_index().is_some() || LAST_POLL.get().elapsed() < POLL_INTERVAL {
        return Ok(());
    }
    LAST_POLL.set(Instant::now());
    INTERRUPT.get().map_or(Ok(()), |interrupt| interrupt())
}

/// Runs `task` for each index and returns the results in order.
///
/// The calling thread works too. A `map` inside a parallel `map` stays on its thread.
pub fn map<T: Send>(
    count: usize,
    worth_threads: bool,
    task: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if !worth_threads || count < 2 || num_threads() < 2 || CANCELLED.with_borrow(Option::is_some) {
        return (0..count).map(task).collect();
    }
    let results = Mutex::new((0..count).map(|_| None).collect::<Vec<_>>());
    share(count, &|index| {
        let result = task(index)?;
        results.lock().unwrap_or_else(PoisonError::into_inner)[index] = Some(result);
        Ok(())
    })?;
    let results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(results.into_iter().flatten().collect())
}

/// Marks a thread as working for a `map` until it is dropped, by a panic too.
struct Shift<'a>(&'a AtomicUsize);

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        CANCELLED.set(None);
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Keeps a helper looking for work. If it is doing so already, it only goes on for longer.
fn stay_awake() {
    if AWAKE_UNTIL.replace(Some(Instant::now() + WAKEFULNESS)).is_none() {
        while AWAKE_UNTIL.get() > Some(Instant::now()) {
            if rayon::yield_now() != Some(Yield::Executed) {
                std::thread::yield_now();
            }
        }
        AWAKE_UNTIL.set(None);
    }
}

fn share(count: usize, task: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    let helpers = num_threads().min(count) - 1;
    let (next, working) = (AtomicUsize::new(0), AtomicUsize::new(helpers + 1));
    let cancelled = Arc::new(AtomicBool::new(false));
    let failure = OnceLock::new();
    let note = |outcome: Result<()>| {
        if let Err(error) = outcome {
            failure.get_or_init(|| error);
            cancelled.store(true, Relaxed);
        }
    };
    let work = || {
        let _shift = Shift(&working);
        CANCELLED.set(Some(cancelled.clone()));
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        note(indices.take_while(|&i| i < count && !cancelled.load(Relaxed)).try_for_each(task));
    };
    pool(helpers)?.in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| {
                work();
                rayon::spawn(stay_awake);
            });
        }
        work();
        // Blocking here would miss interrupts, and waking up again costs more than a small task.
        let idle_since = Instant::now();
        while working.load(Relaxed) > 0 {
            note(poll());
            if idle_since.elapsed() < Duration::from_millis(2) {
                std::thread::yield_now();
            } else {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}
