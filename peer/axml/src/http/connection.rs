//! One client's connection: takes each request through the token check to its route.

use std::io;
use std::net::TcpStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axml_engine::Control;
use hyper::Request;
use hyper::body::Incoming;
use hyper::service::service_fn;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::activity::{RouteKey, Task};
use super::driver::Driver;
use super::exchange::Reply;
use super::{Exchange, Failure, routes};
use crate::peer::Peer;

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const HANG_UP_CHECK: Duration = Duration::from_millis(100);
/// A query that takes no longer has hardly waited for anything. An unoptimised build is far slower.
const QUICK: Duration = Duration::from_micros(if cfg!(debug_assertions) { 5000 } else { 150 });
/// So many quick queries make a connection quick. Any other request halves its count.
const QUICK_RUN: u8 = 8;

/// The request that a connection is working on.
struct Running {
    socket: Arc<mio::net::TcpStream>,
    control: Mutex<Option<Control>>,
}

pub struct Connection {
    peer: Arc<Peer>,
    pub driver: Driver,
    requests: mpsc::Receiver<(Request<Incoming>, Reply)>,
    running: Arc<Running>,
    unsent: Option<(Arc<Task>, RouteKey, u16)>,
    quick_queries: u8,
    idle_since: Instant,
    _permit: OwnedSemaphorePermit,
}

impl Connection {
    pub fn new(socket: TcpStream, peer: Arc<Peer>, _permit: OwnedSemaphorePermit) -> io::Result<Self> {
        let (mut driver, socket) = Driver::new(socket)?;
        let running = Arc::new(Running { socket: driver.stream.clone(), control: Mutex::default() });
        peer.network.runtime().spawn(cancel_on_hang_up(Arc::downgrade(&running)));
        let (arrivals, requests) = mpsc::channel(1);
        let service = service_fn(move |request| {
            let (reply, response) = oneshot::channel();
            let _ = arrivals.try_send((request, reply));
            response
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        driver.attach(http.header_read_timeout(None).serve_connection(socket, service));
        Ok(Self {
            peer,
            driver,
            requests,
            running,
            unsent: None,
            quick_queries: 0,
            idle_since: Instant::now(),
            _permit,
        })
    }

    /// Whether its latest requests were nearly all quick queries.
    pub fn is_quick(&self) -> bool {
        self.quick_queries >= QUICK_RUN
    }

    pub fn has_expired(&self) -> bool {
        self.unsent.is_none() && self.idle_since.elapsed() >= IDLE_TIMEOUT
    }

    /// Sends the answer that is ready, waits for a request, and answers it. `None` means that the connection has ended.
    pub fn answer_next(&mut self) -> Option<()> {
        self.send();
        let since = self.idle_since;
        let arrival = self.driver.wait_while(self.requests.recv(), |_| since.elapsed() < IDLE_TIMEOUT)?;
        self.answer(arrival);
        Some(())
    }

    /// Sends the answer that is ready, if one is, and answers the next request if that has arrived. It says
    /// whether it has. `None` means that the connection has ended.
    pub fn advance(&mut self) -> Option<bool> {
        self.send();
        let Some(arrival) = self.driver.attempt(self.requests.recv()) else { return Some(false) };
        self.answer(arrival?);
        Some(true)
    }

    fn answer(&mut self, (request, reply): (Request<Incoming>, Reply)) {
        let (peer, task) = (&*self.peer, self.peer.activity.begin());
        *self.running.control.lock() = Some(task.control.clone());
        let mut exchange =
            Exchange::new(request, reply, &mut self.driver, peer.network.runtime(), task.clone());
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            if peer.activity.is_stopping() {
                return Err(Failure::new(503, "axml:stopping", "the peer is stopping"));
            }
            if !routes::is_open(&exchange) {
                authorize(peer, &mut exchange, task.started)?;
            }
            routes::dispatch(peer, &mut exchange)
        }));
        let bug = "the request hit a bug in axml; the peer's log has the details";
        let outcome = outcome.unwrap_or_else(|_| Err(Failure::new(500, "axml:internal", bug)));
        let status = outcome.as_ref().map_or_else(|failure| failure.status, |()| exchange.status.as_u16());
        let route = exchange.route;
        exchange.finish(outcome);
        *self.running.control.lock() = None;
        self.quick_queries = match route == ("POST", "/query") && task.started.elapsed() <= QUICK {
            true => (self.quick_queries + 1).min(4 * QUICK_RUN),
            false => self.quick_queries / 2,
        };
        self.unsent = Some((task, route, status));
    }

    /// A stopping peer exits once its tasks have ended, so the answer goes out first.
    fn send(&mut self) {
        if let Some((task, route, status)) = self.unsent.take() {
            self.driver.drain(task.patience());
            self.idle_since = self.peer.activity.end(&task, route, status);
        }
    }
}

/// The connection's thread is busy with the query, so another must watch the socket.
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

fn authorize(peer: &Peer, exchange: &mut Exchange, now: Instant) -> Result<(), Failure> {
    let (scheme, token) =
        exchange.header("authorization").and_then(|value| value.split_once(' ')).unwrap_or_default();
    let token = token.trim();
    if scheme.eq_ignore_ascii_case("bearer")
        && (token.as_bytes().ct_eq(peer.api.token.as_bytes()).into()
            || super::tokens::check(peer, token, exchange)?.is_some())
    {
        return peer.rates.admit(token, now);
    }
    exchange.set_header("www-authenticate", "Bearer");
    exchange.set_header("connection", "close");
    let message = "send `Authorization: Bearer TOKEN`, with the token from api.json in the peer's folder";
    Err(Failure::new(401, "axml:unauthorized", message))
}
