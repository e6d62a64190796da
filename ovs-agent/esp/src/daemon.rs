//! Starts the engine in its run directory.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fmt, process, thread};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};

use crate::control;
use crate::datapath::Datapath;
use crate::relay::Relay;
use crate::wan::{self, Wan};

const LOCK: &str = "engine.lock";
const CONTROL_SOCKET: &str = "engine.sock";
const HIP_SOCKET: &str = "engine-hip.sock";

const RELEASE_PATIENCE: Duration = Duration::from_secs(1);
const RELEASE_POLL: Duration = Duration::from_millis(20);

pub enum Failure {
    AlreadyRunning,
    System { action: String, cause: io::Error },
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AlreadyRunning => write!(f, "another engine is running here; {LOCK} holds its process ID"),
            Self::System { action, cause } => write!(f, "cannot {action}: {cause}"),
        }
    }
}

fn cannot<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Failure {
    |cause| Failure::System { action: action.into(), cause: cause.into() }
}

/// Runs the engine until a signal ends the process.
pub fn run(run_dir: &Path) -> Result<Infallible, Failure> {
    // Names relative to the directory fit in a socket address however deep it lies.
    env::set_current_dir(run_dir).map_err(cannot(format!("enter {}", run_dir.display())))?;
    umask(Mode::from_bits_truncate(0o177));
    let _lock = lock()?;
    set_limits().map_err(cannot("set resource limits"))?;

    let wan = once_released(Wan::bind).map_err(cannot(format!("bind UDP port {}", wan::PORT)))?;
    let relay = listen(HIP_SOCKET, Relay::listen)?;
    let (datapath, handle) = Datapath::new(wan, relay).map_err(cannot("set up the data path"))?;
    // Last, so that whoever can connect finds everything ready.
    let listener = listen(CONTROL_SOCKET, UnixListener::bind)?;
    thread::Builder::new()
        .spawn(move || control::serve(&listener, &handle))
        .map_err(cannot("start a thread"))?;
    datapath.run().map_err(cannot("wait for packets"))
}

/// Takes a port or a tap that an engine which has just died may still be letting go of.
pub fn once_released<T>(mut take: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let started = Instant::now();
    let held = |error: &io::Error| matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::ResourceBusy);
    loop {
        match take() {
            Err(error) if held(&error) && started.elapsed() < RELEASE_PATIENCE => thread::sleep(RELEASE_POLL),
            outcome => return outcome,
        }
    }
}

fn lock() -> Result<Flock<File>, Failure> {
    let file =
        File::options().append(true).create(true).open(LOCK).map_err(cannot(format!("open {LOCK}")))?;
    let mut lock = Flock::lock(file, FlockArg::LockExclusiveNonblock).map_err(|(_, errno)| match errno {
        Errno::EWOULDBLOCK => Failure::AlreadyRunning,
        errno => cannot(format!("lock {LOCK}"))(errno),
    })?;
    lock.set_len(0)
        .and_then(|()| writeln!(lock, "{}", process::id()))
        .map_err(cannot(format!("write {LOCK}")))?;
    Ok(lock)
}

fn set_limits() -> Result<(), Errno> {
    // A core dump would put keys on disk. One that is piped to a program ignores the limit, but not the
    // filter, which is missing only where the kernel cannot dump at all.
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let _ = fs::write("/proc/self/coredump_filter", "0");
    // Every peer takes a descriptor.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)
}

fn listen<T>(name: &'static str, bind: impl FnOnce(&'static str) -> io::Result<T>) -> Result<T, Failure> {
    // Under the lock, a socket that exists is a dead engine's. If it cannot be removed, binding says so.
    let _ = fs::remove_file(name);
    bind(name).map_err(cannot(format!("listen on {name}")))
}
