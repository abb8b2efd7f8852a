//! A time limit on work that others wait for.

use std::time::{Duration, Instant};

use axml_xdm::{Error, Result};
use axml_xquery::Control;
use tokio::runtime::Handle;

/// How long work for another peer may keep this peer's other writes waiting.
pub const WRITE_PATIENCE: Duration = Duration::from_secs(60);

/// Runs `work` under a control that is cancelled after `patience`. `what` names the work in the error.
pub fn within<T>(
    runtime: &Handle,
    patience: Duration,
    what: &str,
    work: impl FnOnce(Control) -> Result<T>,
) -> Result<T> {
    let control = Control::default();
    let (deadline, started) = (control.clone(), Instant::now());
    let timer = runtime.spawn(async move {
        tokio::time::sleep(patience).await;
        deadline.cancel();
    });
    let outcome = work(control);
    timer.abort();
    outcome.map_err(|error| match started.elapsed() >= patience {
        true => Error::axml("cancelled", format!("{what} may take at most {patience:?}")).fatal(),
        false => error,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_work_is_stopped_and_told_the_limit() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let endless = |control: Control| -> Result<()> {
            loop {
                control.check()?;
                std::thread::yield_now();
            }
        };
        let error = within(runtime.handle(), Duration::from_millis(5), "a guard", endless).unwrap_err();
        assert_eq!(error.message(), "a guard may take at most 5ms");
        assert!(within(runtime.handle(), WRITE_PATIENCE, "a guard", |control| control.check()).is_ok());
    }
}
