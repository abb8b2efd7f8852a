//! Cancels a query that runs long, as an endless one rightly may. One that ignores this is a finding.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use axml_xquery::{Control, Pressure};

static RUNNING: Mutex<Option<(Control, Instant)>> = Mutex::new(None);

pub fn start() {
    Pressure::High.announce();
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(Duration::from_millis(50));
            if let Some((control, _)) = RUNNING.lock().unwrap().take_if(|(_, end)| *end < Instant::now()) {
                control.cancel();
            }
        }
    });
}

/// The control for the next query.
pub fn control() -> Control {
    let control = Control::default();
    *RUNNING.lock().unwrap() = Some((control.clone(), Instant::now() + Duration::from_millis(200)));
    control
}
