//! Fails the queries that would exhaust memory, before the system kills the process.

use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use axml_engine::{Disk, Engine};
use axml_xquery::Pressure;
use parking_lot::{Condvar, Mutex};

/// Between readings, no query is taken to allocate faster than this many bytes a second.
const FASTEST_GROWTH: f64 = 4e9;

static ENGINE: OnceLock<Engine> = OnceLock::new();
static LIMIT: Mutex<Option<u64>> = Mutex::new(None);
static LIMIT_SET: Condvar = Condvar::new();

/// Replaces the limit that the environment or the machine gave.
pub fn set_limit(bytes: u64) {
    *LIMIT.lock() = Some(bytes);
    share_out(bytes);
    LIMIT_SET.notify_all();
}

/// Tells the parts that bound their own memory.
fn share_out(limit: u64) {
    Disk::limit_memory(limit);
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    axml_functions::output::limit_text(limit / 2);
    axml_xquery::limit_updates(limit);
}

/// Has this engine's greediest queries fail first, so that the others go on.
pub fn relieve_through(engine: &Engine) {
    ENGINE.get_or_init(|| engine.clone());
}

/// A figure in bytes from a file of lines such as `RssAnon:  1024 kB`.
fn figure(file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

/// What `ulimit -d` allows.
fn data_limit() -> Option<u64> {
    let limits = fs::read_to_string("/proc/self/limits").ok()?;
    limits
        .lines()
        .find_map(|line| line.strip_prefix("Max data size"))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

/// The machine's memory, or the strictest limit on this process or a control group around it.
fn available() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("/");
    let files = std::path::Path::new(group)
        .ancestors()
        .map(|group| format!("/sys/fs/cgroup{}/memory.max", group.display()));
    files
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
        .chain(figure("/proc/meminfo", "MemTotal:"))
        .chain(data_limit())
        .min()
}

/// Only growth counts, since the allocator keeps freed memory for a while and will use it again.
fn pressure(used: u64, before: u64, limit: u64) -> Pressure {
    match used {
        _ if used <= limit || used <= before => Pressure::None,
        _ if used <= limit + limit / 6 => Pressure::High,
        _ => Pressure::Critical,
    }
}

/// Fails the queries that are to blame, and gives the pressure that is left for all the others.
fn relieve(pressure: Pressure, used: u64, limit: u64) -> Pressure {
    // At first, operators that can spill to disk get the chance to: none of them holds a quarter.
    let least = match pressure {
        Pressure::None => return pressure,
        Pressure::High => limit / 4,
        Pressure::Critical => limit / 256,
    };
    let is_relieved = ENGINE.get().is_some_and(|engine| engine.shed(used - limit + limit / 8, least));
    if is_relieved { Pressure::None } else { pressure }
}

/// Starts watching the process's own memory. Mapped files do not count.
pub fn watch() -> Result<()> {
    let given = env::var("AXML_MAX_MEMORY").ok().map(parse_size::parse_size).transpose();
    let given = given.context("AXML_MAX_MEMORY is not a size such as 2GiB")?;
    given.into_iter().for_each(set_limit);
    thread::Builder::new().name("memory".into()).spawn(move || {
        // A command that ends at once reads nothing.
        thread::sleep(Duration::from_millis(20));
        let (mut current, mut before) = (LIMIT.lock(), 0);
        *current = current.or_else(|| Some(available()? / 10 * 7).inspect(|it| share_out(*it)));
        while let Some((used, limit)) = figure("/proc/self/status", "RssAnon:").zip(*current) {
            relieve(pressure(used, before, limit), used, limit).announce();
            before = used;
            let safe = (limit.saturating_sub(used) as f64 / FASTEST_GROWTH).max(0.02);
            LIMIT_SET.wait_for(&mut current, Duration::from_secs_f64(safe));
        }
    })?;
    Ok(())
}

#[cfg(test)]
#[test]
fn only_growth_past_the_limit_is_pressure() {
    assert_eq!(pressure(600, 100, 600), Pressure::None);
    assert_eq!(pressure(650, 600, 600), Pressure::High);
    assert_eq!(pressure(750, 650, 600), Pressure::Critical);
    assert_eq!(pressure(750, 750, 600), Pressure::None);
}
