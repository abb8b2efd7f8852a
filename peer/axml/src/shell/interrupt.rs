//! Makes Ctrl-C end the query and not the shell. Hanging up is what cancels a query.

use std::io;
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::FutureExt;
use parking_lot::Mutex;

use crate::http::client::Client;

/// Holds the connection of the query that is running.
#[derive(Default)]
pub struct Interrupt(Arc<Mutex<Option<TcpStream>>>);

impl Interrupt {
    pub fn catch() -> io::Result<Self> {
        let this = Self::default();
        let (current, runtime) =
            (this.0.clone(), tokio::runtime::Builder::new_current_thread().enable_io().build()?);
        // The first poll installs the handler. That must come before the line editor's first prompt,
        // which afterwards puts back whatever handler it found.
        runtime.block_on(async { tokio::signal::ctrl_c().now_or_never() }).transpose()?;
        std::thread::spawn(move || {
            while runtime.block_on(tokio::signal::ctrl_c()).is_ok() {
                if let Some(socket) = current.lock().take() {
                    // It fails only if the peer has hung up first.
                    let _ = socket.shutdown(Shutdown::Both);
                }
            }
        });
        Ok(this)
    }

    /// Each query has its own connection, so the shell outlives a restart of the peer.
    pub fn during<T>(&self, dir: &Path, work: impl FnOnce(&mut Client) -> Result<T>) -> Result<T> {
        let mut client = Client::connect(dir)?;
        *self.0.lock() = Some(client.socket.try_clone()?);
        let outcome = work(&mut client);
        if self.0.lock().take().is_none() && outcome.is_err() {
            bail!("interrupted");
        }
        outcome
    }
}
