//! Accepts connections, and takes each request through the token check to its route.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use axml_engine::Control;
use hyper::service::service_fn;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;

use super::driver::Driver;
use super::failure::BUSY;
use super::{Exchange, Failure, routes};
use crate::allocator;
use crate::peer::Peer;

const MAX_CONNECTIONS: usize = 512;
/// So many further ones wait for room, each for so long, and are then refused.
const WAITING: (usize, Duration) = (512, Duration::from_secs(3));
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const STACK: usize = 8 << 20;
const HANG_UP_CHECK: Duration = Duration::from_millis(100);

pub fn start(listener: TcpListener, peer: Arc<Peer>) -> io::Result<()> {
    // The usual soft limit of 1,024 files would let connections take those that the store needs.
    let _ = rlimit::increase_nofile_limit(65_536);
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let [room, lobby] = [MAX_CONNECTIONS, WAITING.0].map(|places| Arc::new(Semaphore::new(places)));
    tokio::spawn(async move {
        while let Ok(waiting) = lobby.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((socket, _)) => {
                    let (room, peer) = (room.clone(), peer.clone());
                    tokio::spawn(async move {
                        if let Err(error) = admit(socket, room, peer).await {
                            tracing::warn!("cannot serve an HTTP connection: {error}");
                        }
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

async fn admit(socket: tokio::net::TcpStream, room: Arc<Semaphore>, peer: Arc<Peer>) -> io::Result<()> {
    let Ok(permit) = timeout(WAITING.1, room.acquire_owned()).await else {
        let _ = timeout(Duration::from_secs(1), turn_away(socket)).await;
        return Ok(());
    };
    let socket = socket.into_std()?;
    let work = move || {
        if let Err(error) = allocator::with_spares(|| serve(socket, &peer)) {
            tracing::warn!("cannot serve an HTTP connection: {error}");
        }
        drop(permit);
    };
    thread::Builder::new().name("http".into()).stack_size(STACK).spawn(work).map(drop)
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

/// The request that a connection is working on.
struct Running {
    socket: Arc<mio::net::TcpStream>,
    control: Mutex<Option<Control>>,
}

fn serve(socket: TcpStream, peer: &Peer) -> io::Result<()> {
    let ((mut driver, socket), runtime) = (Driver::new(socket)?, peer.network.runtime());
    let running = Arc::new(Running { socket: driver.stream.clone(), control: Mutex::default() });
    runtime.spawn(cancel_on_hang_up(Arc::downgrade(&running)));
    let (arrivals, mut requests) = mpsc::channel(1);
    let service = service_fn(move |request| {
        let (reply, response) = oneshot::channel();
        let _ = arrivals.try_send((request, reply));
        response
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    driver.attach(http.header_read_timeout(None).serve_connection(socket, service));
    while let since = Instant::now()
        && let Some((request, reply)) = driver.wait_while(requests.recv(), |_| since.elapsed() < IDLE_TIMEOUT)
    {
        let task = peer.activity.begin();
        *running.control.lock() = Some(task.control.clone());
        let mut exchange = Exchange::new(request, reply, &mut driver, runtime, task.clone());
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            if peer.activity.is_stopping() {
                return Err(Failure::new(503, "axml:stopping", "the peer is stopping"));
            }
            if !routes::is_open(&exchange) {
                authorize(peer, &mut exchange)?;
            }
            routes::dispatch(peer, &mut exchange)
        }));
        let bug = "the request hit a bug in axml; the peer's log has the details";
        let outcome = outcome.unwrap_or_else(|_| Err(Failure::new(500, "axml:internal", bug)));
        let status = outcome.as_ref().map_or_else(|failure| failure.status, |()| exchange.status.as_u16());
        let route = exchange.route;
        exchange.finish(outcome);
        *running.control.lock() = None;
        // A stopping peer exits once its tasks have ended, so the answer goes out first.
        driver.drain(task.patience());
        peer.activity.end(&task, route, status);
    }
    Ok(())
}

/// The connection's own thread is busy with the query, so another must watch the socket.
async fn cancel_on_hang_up(running: Weak<Running>) {
    loop {
        tokio::time::sleep(HANG_UP_CHECK).await;
        let Some(running) = running.upgrade() else { return };
        if let Some(control) = &*running.control.lock() {
            match running.socket.peek(&mut [0]) {
                Ok(1..) => {}
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
                _ => control.cancel(),
            }
        }
    }
}

fn authorize(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (scheme, token) =
        exchange.header("authorization").and_then(|value| value.split_once(' ')).unwrap_or_default();
    let token = token.trim();
    if scheme.eq_ignore_ascii_case("bearer")
        && (token.as_bytes().ct_eq(peer.api.token.as_bytes()).into()
            || super::tokens::check(peer, token, exchange)?.is_some())
    {
        return peer.rates.admit(token, Instant::now());
    }
    exchange.set_header("www-authenticate", "Bearer");
    exchange.set_header("connection", "close");
    let message = "send `Authorization: Bearer TOKEN`, with the token from api.json in the peer's folder";
    Err(Failure::new(401, "axml:unauthorized", message))
}
