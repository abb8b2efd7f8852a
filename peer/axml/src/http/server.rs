//! Accepts connections, up to a limit.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Failure;
use super::connection::Connection;
use super::failure::BUSY;
use super::lanes::Lanes;
use crate::peer::Peer;

const MAX_CONNECTIONS: usize = 512;
/// So many further ones wait for room, each for so long, and are then refused.
const WAITING: (usize, Duration) = (512, Duration::from_secs(3));

pub fn start(listener: TcpListener, peer: Arc<Peer>) -> io::Result<()> {
    // The usual soft limit of 1,024 files would let connections take those that the store needs.
    let _ = rlimit::increase_nofile_limit(65_536);
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let [room, lobby] = [MAX_CONNECTIONS, WAITING.0].map(|places| Arc::new(Semaphore::new(places)));
    let lanes = Lanes::start();
    tokio::spawn(async move {
        while let Ok(waiting) = lobby.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((socket, _)) => {
                    let (room, peer, lanes) = (room.clone(), peer.clone(), lanes.clone());
                    tokio::spawn(async move {
                        _ = admit(socket, room, peer, lanes).await.inspect_err(report);
                        drop(waiting);
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept an HTTP connection: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
        }
    });
    Ok(())
}

pub fn report(error: &io::Error) {
    tracing::warn!("cannot serve an HTTP connection: {error}");
}

async fn admit(
    socket: tokio::net::TcpStream,
    room: Arc<Semaphore>,
    peer: Arc<Peer>,
    lanes: Arc<Lanes>,
) -> io::Result<()> {
    let Ok(Ok(permit)) = timeout(WAITING.1, room.acquire_owned()).await else {
        let _ = timeout(Duration::from_secs(1), turn_away(socket)).await;
        return Ok(());
    };
    lanes.give_thread(Connection::new(socket.into_std()?, peer, permit)?.into())
}

async fn turn_away(mut socket: tokio::net::TcpStream) -> io::Result<u64> {
    let message = format!("the peer has reached its limit of {MAX_CONNECTIONS} HTTP connections");
    let body = Failure::new(503, BUSY, message).to_line();
    let fields = "content-type: application/json\r\nretry-after: 1\r\nconnection: close";
    let head = format!("HTTP/1.1 503 Service Unavailable\r\n{fields}\r\ncontent-length: {}", body.len());
    socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await?;
    // Closing with the request unread would reset the connection, and lose the answer.
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
}
