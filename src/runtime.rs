//! The process-wide tokio runtime, and the groups of background tasks that run on it.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::Instrument;

const DEFAULT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Each workbook of an import holds a thread until it is loaded, so the default of 512 could deadlock.
const MAX_BLOCKING_THREADS: usize = 1 << 16;

/// Started on first use. One worker suffices, since database calls and scoring run on the blocking pool.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).max_blocking_threads(MAX_BLOCKING_THREADS).enable_all().build()
});

pub fn get_handle() -> Result<&'static Handle> {
    RUNTIME.as_ref().map(Runtime::handle).map_err(|error| anyhow!("cannot start the async runtime: {error}"))
}

/// Runs `future` on the calling thread, which must not be executing an async task.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    get_handle()?.block_on(future)
}

/// Returns the number of threads among which to divide work that needs a database connection per thread.
pub fn count_parallel_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(4)
}

/// Runs `operation` on the blocking pool, inside the caller's tracing span.
pub async fn run_blocking<T: Send + 'static>(operation: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    get_handle()?.spawn_blocking(move || span.in_scope(operation)).await?
}

/// Signals a task to shut down.
#[derive(Clone)]
pub struct ShutdownSignal {
    /// Nothing is ever sent: dropping the sender raises the signal.
    receiver: watch::Receiver<()>,
    runtime: &'static Handle,
}

/// The reason that `ShutdownSignal::block_on_timeout` returned.
pub enum Wakeup<T> {
    Ready(T),
    Timeout,
    Shutdown,
}

impl ShutdownSignal {
    pub fn is_raised(&self) -> bool {
        self.receiver.has_changed().is_err()
    }

    pub async fn wait(&self) {
        let _ = self.receiver.clone().changed().await;
    }

    /// Blocks until `future` is ready, the signal is raised or `timeout` elapses, in that order of precedence.
    pub fn block_on_timeout<T>(&self, timeout: Duration, future: impl Future<Output = T>) -> Wakeup<T> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                value = future => Wakeup::Ready(value),
                () = self.wait() => Wakeup::Shutdown,
                () = std::future::ready(()), if timeout.is_zero() => Wakeup::Timeout,
                () = tokio::time::sleep(timeout) => Wakeup::Timeout,
            }
        })
    }
}

pub struct Task {
    name: &'static str,
    shutdown_sender: watch::Sender<()>,
    /// How long `TaskGroup::shut_down` waits for the task before abandoning it.
    pub shutdown_timeout: Duration,
    join_handle: JoinHandle<()>,
}

/// Owns background tasks. Dropping it signals all of them without waiting.
pub struct TaskGroup {
    runtime: &'static Handle,
    tasks: Vec<Task>,
}

impl TaskGroup {
    pub fn new() -> Result<Self> {
        Ok(Self { runtime: get_handle()?, tasks: Vec::new() })
    }

    pub fn spawn<F>(&mut self, name: &'static str, create_task: impl FnOnce(ShutdownSignal) -> F) -> &mut Task
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (shutdown_sender, receiver) = watch::channel(());
        let future = create_task(ShutdownSignal { receiver, runtime: self.runtime });
        let join_handle = self.runtime.spawn(future.instrument(tracing::info_span!("task", name)));
        self.tasks.push_mut(Task { name, shutdown_sender, shutdown_timeout: DEFAULT_SHUTDOWN_TIMEOUT, join_handle })
    }

    /// For a task that owns a database connection or otherwise blocks. It runs on the blocking pool.
    pub fn spawn_blocking(
        &mut self,
        name: &'static str,
        task: impl FnOnce(ShutdownSignal) + Send + 'static,
    ) -> &mut Task {
        let run_task = |shutdown| {
            task(shutdown);
            Ok(())
        };
        self.spawn(name, |shutdown| async { drop(run_blocking(move || run_task(shutdown)).await) })
    }

    /// Stops the tasks sequentially in reverse spawn order, so that a task outlives those that depend on it.
    pub async fn shut_down(self) {
        for Task { name, shutdown_sender, shutdown_timeout, mut join_handle } in self.tasks.into_iter().rev() {
            drop(shutdown_sender);
            match tokio::time::timeout(shutdown_timeout, &mut join_handle).await {
                Ok(_) => tracing::debug!(task = name, "task stopped"),
                Err(_) => {
                    tracing::warn!(task = name, ?shutdown_timeout, "task did not stop in time and was abandoned");
                    join_handle.abort();
                }
            }
        }
    }
}

#[cfg(test)]
#[test]
fn stops_tasks_in_reverse_order_and_abandons_one_that_ignores_the_signal() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let mut tasks = TaskGroup::new().unwrap();
    for name in ["first", "second", "third"] {
        let sender = sender.clone();
        let task = tasks.spawn(name, |shutdown| async move {
            shutdown.wait().await;
            sender.send((name, shutdown.is_raised())).unwrap();
        });
        task.shutdown_timeout = Duration::MAX;
    }
    tasks.spawn("unresponsive", |_| std::future::pending()).shutdown_timeout = Duration::ZERO;

    get_handle().unwrap().block_on(tasks.shut_down());

    assert_eq!(Vec::from_iter(receiver.try_iter()), [("third", true), ("second", true), ("first", true)]);
}
