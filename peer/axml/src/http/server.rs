//! Accepts connections, and takes each request through the token check to its route.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use axml_engine::Control;
use hyper::service::service_fn;
use hyper_util::rt::TokioTimer;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::driver::Driver;
use super::{Exchange, Failure, routes};
use crate::peer::Peer;

/// Further connections wait in the listener's queue.
const MAX_CONNECTIONS: usize = 512;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const STACK: usize = 8 << 20;
const HANG_UP_CHECK: Duration = Duration::from_millis(100);

pub fn start(listener: TcpListener, peer: Arc<Peer>) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    tokio::spawn(async move {
        while let Ok(permit) = room.clone().acquire_owned().await {
            let peer = peer.clone();
            let started = listener.accept().await.and_then(|(socket, _)| {
                let socket = socket.into_std()?;
                thread::Builder::new().name("http".into()).stack_size(STACK).spawn(move || {
                    if let Err(error) = serve(socket, &peer) {
                        tracing::warn!("cannot serve an HTTP connection: {error}");
                    }
                    drop(permit);
                })
            });
            if let Err(error) = started {
                tracing::warn!("cannot accept an HTTP connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    });
    Ok(())
}

/// The request that a connection is working on.
struct Running {
    socket: TcpStream,
    control: Mutex<Option<Control>>,
}

fn serve(socket: TcpStream, peer: &Peer) -> io::Result<()> {
    let running = Arc::new(Running { socket: socket.try_clone()?, control: Mutex::default() });
    let (mut driver, socket) = Driver::new(socket)?;
    peer.network.runtime().spawn(cancel_on_hang_up(Arc::downgrade(&running)));
    let (arrivals, mut requests) = mpsc::channel(1);
    let service = service_fn(move |request| {
        let (reply, response) = oneshot::channel();
        let _ = arrivals.try_send((request, reply));
        response
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    driver.attach(
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).serve_connection(socket, service),
    );
    while let Some((request, reply)) = driver.wait(requests.recv()) {
        let task = peer.activity.begin();
        *running.control.lock() = Some(task.control.clone());
        let mut exchange = Exchange::new(request, reply, &mut driver, task.clone());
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
        driver.wait(async {});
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
    if scheme.eq_ignore_ascii_case("bearer")
        && token.trim().as_bytes().ct_eq(peer.api.token.as_bytes()).into()
    {
        return Ok(());
    }
    if scheme.eq_ignore_ascii_case("bearer") && super::tokens::check(peer, token.trim(), exchange)?.is_some()
    {
        return Ok(());
    }
    exchange.set_header("www-authenticate", "Bearer");
    exchange.set_header("connection", "close");
    let message = "send `Authorization: Bearer TOKEN`, with the token from api.json in the peer's folder";
    Err(Failure::new(401, "axml:unauthorized", message))
}
