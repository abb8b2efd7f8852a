//! Frames between members: requests to a real peer, replies to one, and the values inside them.
//!
//! The fuzzer is the member `p3`. An input is a byte that picks its [`Route`], then frames between
//! [`GAP`]s. Seeds are recorded while `p3` passes `p1`'s requests on to `p2`, under their names.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axml_active::{Demand, project};
use axml_engine::Request;
use axml_net::{Network, Stream};
use axml_tree::Document;
use axml_xdm::Atomic;
use axml_xquery::{Inputs, Query, check};
use tokio::time::timeout;

use crate::cluster::Cluster;
use crate::{Target, watchdog, xml};

const GAP: &[u8] = b"\xfeGAP";
const PROTOCOLS: [&str; 4] = ["plan/1", "documents/1", "errands/1", "feeds/1"];
const VALUES: &str = "1, 2.5, 1e300, 123456789012345678901234567890.5, xs:float(1), 's', xs:anyURI('u'), true(),
    xs:QName('xs:a'), xs:dateTime('2020-02-29T12:00:00.5+01:00'), xs:date('2020-01-01'), xs:time('01:02:03'),
    xs:gMonthDay('--02-29'), xs:duration('P1Y2DT3S'), xs:dayTimeDuration('PT1S'), xs:hexBinary('00'), xs:byte(1)";
const USES: &str = "let $v := . return (string#1, function($v) { $v + $v }, function($v) { $v * 2 },
    function($v) { $v - $v }, function($v) { $v lt $v }, function($v) { map { $v: 1 } }, xs:integer#1, xs:double#1,
    xs:date#1, xs:dateTime#1, round#1, adjust-dateTime-to-timezone#1, format-dateTime(?, '[F][MNn][D][Z]'))
    ! (try { .($v) } catch * { () })";
const DOCUMENT: &str = "<?p q?><r xmlns:p='u'><x k='1'>t<p:y/><!--c--></x><x k='2'><name>é</name></x></r>";
/// Fragments for `p3` to run, or to feign.
const QUESTIONS: [&str; 4] =
    ["doc('a')//x[@k = 1]", "map { 1: [2, <a b='c'/>] }, 1.5, 's'", "1 div 0", "1 to 3"];

#[derive(Clone, Copy)]
enum Route {
    /// To `p2`, in one of the [`PROTOCOLS`].
    Request(usize),
    /// From `p3`, to a plan that `p1` runs.
    Reply,
    Tree,
    Atomic,
    Demand,
}

const ROUTES: [Route; 8] = [
    Route::Request(0),
    Route::Request(1),
    Route::Request(2),
    Route::Request(3),
    Route::Reply,
    Route::Tree,
    Route::Atomic,
    Route::Demand,
];

#[derive(Default)]
struct Script {
    /// What `p3` answers. Until there is one, it relays and records.
    reply: Option<Vec<Vec<u8>>>,
    recorded: Vec<Vec<u8>>,
}

pub struct Frames {
    cluster: Cluster,
    member: Network,
    script: Arc<Mutex<Script>>,
    uses: Query,
    document: Document,
}

fn input(route: usize, frames: &[Vec<u8>]) -> Vec<u8> {
    [vec![route as u8], frames.join(GAP)].concat()
}

fn frames(bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut start = 0;
    let ends = memchr::memmem::find_iter(bytes, GAP).chain([bytes.len()]);
    ends.map(|end| bytes[std::mem::replace(&mut start, end + GAP.len())..end].to_vec()).collect()
}

/// Makes `p1` the asker `p3`, and `p3` the asked `p2`.
fn renamed(frame: &[u8]) -> Vec<u8> {
    let mut frame = frame.to_vec();
    for at in 1..frame.len() {
        match frame[at - 1..=at] {
            [b'p', b'1'] => frame[at] = b'3',
            [b'p', b'3'] => frame[at] = b'2',
            _ => {}
        }
    }
    frame
}

async fn send(stream: &mut Stream, frames: &[Vec<u8>]) -> Option<()> {
    for frame in frames {
        stream.sender.feed(frame).await.ok()?;
    }
    stream.sender.finish().await.ok()
}

/// The frames that `p2` answers with, until it falls silent.
async fn request(member: &Network, protocol: usize, frames: &[Vec<u8>], patience: Duration) -> Vec<Vec<u8>> {
    let mut stream = member.open(&"p2".parse().unwrap(), PROTOCOLS[protocol]).await.unwrap();
    let mut reply = Vec::new();
    send(&mut stream, frames).await;
    while let Ok(Ok(Some(frame))) = timeout(patience, stream.receiver.recv()).await {
        reply.push(frame.to_vec());
    }
    reply
}

async fn attend(
    member: Network,
    protocol: usize,
    mut stream: Stream,
    script: Arc<Mutex<Script>>,
) -> Option<()> {
    let asked = [renamed(&stream.receiver.recv().await.ok()??)];
    let scripted = script.lock().unwrap().reply.clone();
    let reply = match scripted {
        Some(reply) => (protocol == 0).then_some(reply)?,
        None => {
            let reply = request(&member, protocol, &asked, Duration::from_millis(100)).await;
            script.lock().unwrap().recorded.extend([input(protocol, &asked), input(PROTOCOLS.len(), &reply)]);
            reply
        }
    };
    send(&mut stream, &reply).await?;
    stream.receiver.closed().await;
    Some(())
}

fn plan(fragment: &str) -> Request {
    Request::new(format!(
        "<plan xmlns='urn:axml:1'><node id='a' peer='p3'><query><![CDATA[{fragment}]]></query><send channel='c'/></node>
         <node id='b'><query>axml:receive('c') ! (., .[. instance of node()]/..)</query></node></plan>"
    ))
}

fn compiled(text: &str) -> Query {
    Query::compile(&check(text, &Default::default()).unwrap()).unwrap()
}

impl Frames {
    pub fn new() -> Self {
        watchdog::start();
        let cluster = Cluster::new(2);
        let (member, script) = (cluster.join("p3"), Arc::<Mutex<Script>>::default());
        for (protocol, name) in PROTOCOLS.into_iter().enumerate() {
            let (mut incoming, member, script) = (member.accept(name), member.clone(), script.clone());
            cluster.runtime.spawn(async move {
                while let Some(stream) = incoming.next().await {
                    tokio::spawn(attend(member.clone(), protocol, stream, script.clone()));
                }
            });
        }
        Self { cluster, member, script, uses: compiled(USES), document: xml::parsed(DOCUMENT) }
    }
}

impl Target for Frames {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let queries = ["doc('a@p3')//x[@k = 1]/name", "axml:call('s@p3', map { 'k': <k>1</k> })/name"];
        for request in QUESTIONS.map(plan).into_iter().chain(queries.map(Request::new)) {
            self.cluster.answer(&request);
        }
        _ = self.cluster.peers[0].update(
            &Request::new("delete node doc('a@p3')//x"),
            None,
            watchdog::control(),
        );
        let mut watcher = self.cluster.peers[0].watcher();
        _ = watcher.add(&Request::new(queries[0]), None);
        std::thread::sleep(Duration::from_secs(1));

        let mut seeds = std::mem::take(&mut self.script.lock().unwrap().recorded);
        seeds.extend((0..ROUTES.len()).map(|route| input(route, &[vec![0; 40]])));
        seeds.push(input(5, &[postcard::to_stdvec(&self.document).unwrap()]));
        for value in compiled(VALUES).evaluate(Inputs::default()).unwrap().iter() {
            seeds.push(input(6, &[postcard::to_stdvec(value.as_atomic().unwrap()).unwrap()]));
        }
        seeds
    }

    fn run(&self, input: &[u8]) {
        let Some((&route, body)) = input.split_first() else { return };
        self.script.lock().unwrap().reply = Some(frames(body));
        match ROUTES[usize::from(route) % ROUTES.len()] {
            Route::Request(protocol) => {
                let patience = Duration::from_millis(5);
                self.cluster.runtime.block_on(request(&self.member, protocol, &frames(body), patience));
            }
            Route::Reply => _ = self.cluster.answer(&plan("1")),
            Route::Tree => _ = postcard::from_bytes(body).map(|doc| xml::walk(&doc)),
            Route::Atomic => {
                if let Ok(value) = postcard::from_bytes::<Atomic>(body) {
                    let (context, control) = (Some(value.into()), watchdog::control());
                    _ = self.uses.evaluate(Inputs { context, control, ..Inputs::default() });
                }
            }
            Route::Demand => {
                _ = postcard::from_bytes(body).map(|demand: Demand| project(&self.document, &demand))
            }
        }
    }
}
