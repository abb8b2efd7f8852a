//! Projection and laziness change only the cost.

use axml_active::{Source, analyse, project, project_from};
use axml_tree::{ANY, Document, Name};
use axml_xdm::{Item, Sequence};
use axml_xquery::{Inputs, Options, Query, check};

use crate::network::{Network, show, xml};
use crate::random::Random;

/// `AXML_SEEDS` multiplies the number of cases.
fn seeds(count: u64) -> impl Iterator<Item = (u64, Random)> {
    let factor = std::env::var("AXML_SEEDS").map_or(1, |factor| factor.parse().unwrap());
    (0..count * factor).map(|seed| (seed, Random(fastrand::Rng::with_seed(seed))))
}

#[test]
fn a_projection_has_the_answer_of_the_whole() {
    let (mut answered, mut cut) = (0, 0);
    for (seed, mut random) in seeds(400) {
        let (text, other) = (random.query("."), random.query("."));
        let [module, other] = [&text, &other].map(|text| check(text, &Options::default()).unwrap());
        let [own, other] = [&module, &other].map(|module| analyse(module).document(|_| true));
        let query = Query::compile(&module).unwrap();
        let answer = |doc: &Document| {
            show(
                &query
                    .evaluate(Inputs { context: Some(doc.clone().into_root().into()), ..Inputs::default() })
                    .unwrap(),
            )
        };
        for _ in 0..3 {
            let doc = xml(&format!("<r>{}</r>", random.content(3, &[])));
            let wanted = answer(&doc);
            let larger = other.contains(&own).then_some(&other);
            for demand in [&own, &own.union(&other)].into_iter().chain(larger) {
                let projection = project(&doc, demand).unwrap().doc;
                assert_eq!(
                    answer(&projection),
                    wanted,
                    "seed {seed}: {text}\non {}\nwith {demand}",
                    doc.to_xml()
                );
                cut += usize::from(projection.node_count() < doc.node_count());
            }
            answered += usize::from(!wanted.is_empty());
        }
    }
    assert!(answered > 400 && cut > 800, "{answered} answers, {cut} cuts");
}

#[test]
fn nodes_that_travel_with_their_reach_have_the_same_answer() {
    for (seed, mut random) in seeds(200) {
        let text = random.query("$in");
        let name = Name::local_only("in");
        let module = check(&text, &Options { variables: vec![name.clone()], ..Options::default() }).unwrap();
        let (query, reach) =
            (Query::compile(&module).unwrap(), analyse(&module).reach(&Source::Variable(name.clone())));
        let doc = xml(&format!("<r><r>{}</r><r>{}</r></r>", random.content(2, &[]), random.content(2, &[])));
        let picked: Vec<_> =
            doc.scan(doc.root()..doc.limit(), &ANY).filter(|_| random.0.usize(..4) == 0).collect();
        let answer = |doc: &Document, ids: &[_]| {
            let nodes: Sequence = ids.iter().map(|&id| Item::from(doc.node(id))).collect();
            show(
                &query
                    .evaluate(Inputs { variables: vec![(name.clone(), nodes)], ..Inputs::default() })
                    .unwrap(),
            )
        };
        let (projection, ids) = project_from(&doc, &picked, &reach).unwrap();
        assert_eq!(
            answer(&projection, &ids),
            answer(&doc, &picked),
            "seed {seed}: {text}\non {} {picked:?}\nwith {reach}",
            doc.to_xml()
        );
    }
}

#[test]
fn lazy_calls_give_the_answer_of_a_whole_expansion() {
    let bodies = [
        "doc('d')/r/a",
        "doc('d')/r/*",
        "doc('d')//b",
        "doc('d')/r/node()",
        "doc('d')",
        "count(doc('d')//c), 'x'",
        "reverse(doc('d')/r/*[@k = '1'])",
        "for $x in doc('d')/r/* where $x/b = '1' return $x/*",
        "(doc('d')//a)[1]",
        "doc('d')/r/a ! <c k='{@k}'>{b}</c>",
        "doc('d')/r/a, doc('d')/r/a",
        "<b><axml:call service='s@p4'/></b>",
    ];
    let (mut eager, mut lazy) = (0, 0);
    for (seed, mut random) in seeds(30) {
        let (network, mut log) = (Network::default(), String::new());
        for peer in 1..=4 {
            let calls = (peer + 1..=4).flat_map(|later| {
                let param = format!(
                    "<axml:param name='k' select='{}'/>",
                    random.pick(&["../@k", "string(../../@k)", "count(ancestor::a)"])
                );
                [
                    format!(
                        "<axml:call service='s@p{later}'{}/>",
                        random.pick(&["", "", " distinct='true'", " when='../@k'"])
                    ),
                    format!("<axml:call query=\"doc('d@p{later}')//b[@k = string($k)]\">{param}</axml:call>"),
                ]
            });
            let calls: Vec<_> = calls.collect();
            let (doc, body) = (
                format!("<r>{}</r>", random.content(2, &calls)),
                random.pick(&bodies[..bodies.len() - usize::from(peer == 4)]),
            );
            network.put(&format!("d@p{peer}"), &doc).service(&format!("s@p{peer}"), &body);
            log += &format!("\np{peer}: {doc}\n    {body}");
        }
        for _ in 0..4 {
            let root = random.pick(&["doc('d')", "doc('d')", "doc('d')", "axml:call('s@p2')"]);
            let query = random.query(&root);
            // A step from a service's atomic result is an error.
            let wanted = match network.evaluate(&query, false) {
                Err(error) if root.starts_with("axml") && error.is("XPTY0019") => continue,
                wanted => show(&wanted.unwrap()),
            };
            eager += network.calls();
            assert_eq!(network.ask(&query), wanted, "seed {seed}: {query}{log}");
            lazy += network.calls();
        }
    }
    assert!(0 < lazy && lazy < eager, "{lazy} lazy calls, {eager} eager ones");
}

/// Each peer has some songs, and calls that take the songs of a peer, all or by one singer.
#[test]
fn a_cycle_has_the_fixpoint_of_a_naive_model() {
    #[derive(Clone, Copy)]
    enum Child {
        Song(usize),
        Call { peer: usize, singer: Option<usize> },
    }
    let mut cyclic_calls = 0;
    for (seed, mut random) in seeds(20) {
        let (peers, rng) = (4, &mut random.0);
        let mut child = |peer: usize, place: usize| match rng.bool() {
            true => Child::Song(peer * 10 + place),
            false => Child::Call { peer: rng.usize(1..=peers), singer: rng.bool().then(|| rng.usize(..2)) },
        };
        let lists: Vec<Vec<Child>> =
            (0..=peers).map(|peer| (0..peer.min(1) * 4).map(|place| child(peer, place)).collect()).collect();
        let network = Network::default();
        for (peer, list) in lists.iter().enumerate() {
            let written = list.iter().map(|child| match child {
                Child::Song(n) => format!("<t><n>{n}</n><singer>{}</singer></t>", n % 2),
                Child::Call { peer, singer: None } => format!("<axml:call service='all@p{peer}'/>"),
                Child::Call { peer, singer: Some(s) } => format!(
                    "<axml:call service='by@p{peer}'><axml:param name='s'>{s}</axml:param></axml:call>"
                ),
            });
            network.put(&format!("d@p{peer}"), &format!("<r>{}</r>", written.collect::<String>()));
            network.service(&format!("all@p{peer}"), "doc('d')/r/t");
            network
                .service(&format!("by@p{peer}"), "declare variable $s external; doc('d')/r/t[singer = $s]");
        }
        let calls_of = |peer: usize| {
            lists[peer].iter().filter_map(|child| {
                if let Child::Call { peer, singer } = *child { Some((peer, singer)) } else { None }
            })
        };
        let on_cycle = |call: (usize, Option<usize>)| {
            let mut reached: Vec<_> = calls_of(call.0).collect();
            for _ in 0..peers {
                reached =
                    reached.iter().copied().chain(reached.iter().flat_map(|call| calls_of(call.0))).collect();
                reached.sort();
                reached.dedup();
            }
            reached.contains(&call)
        };
        let mut songs = vec![Vec::new(); peers + 1];
        for _ in 0..40 {
            let results = |peer: usize, singer: Option<usize>| {
                songs[peer].iter().copied().filter(move |n: &usize| singer.is_none_or(|s| n % 2 == s))
            };
            let expand = |list: &Vec<Child>| {
                let as_list = |child: &Child| match *child {
                    Child::Song(n) => Some(vec![n]),
                    Child::Call { peer, singer } => {
                        (!on_cycle((peer, singer))).then(|| results(peer, singer).collect())
                    }
                };
                let mut seen: std::collections::HashSet<usize> =
                    list.iter().filter_map(as_list).flatten().collect();
                let mut as_set = |child: &Child| {
                    let Child::Call { peer, singer } = *child else { unreachable!() };
                    let mut fresh: Vec<_> = results(peer, singer).filter(|&n| seen.insert(n)).collect();
                    fresh.sort();
                    fresh
                };
                list.iter().flat_map(|child| as_list(child).unwrap_or_else(|| as_set(child))).collect()
            };
            songs = lists.iter().map(expand).collect();
        }
        for (peer, own) in songs.iter().enumerate().skip(1) {
            cyclic_calls += calls_of(peer).filter(|&call| on_cycle(call)).count();
            for (test, keeps) in [("", 0..2), ("[singer = '1']", 1..2)] {
                let wanted: Vec<_> =
                    own.iter().filter(|&n| keeps.contains(&(n % 2))).map(usize::to_string).collect();
                assert_eq!(
                    network.ask(&format!("doc('d@p{peer}')//t{test}/string(n)")),
                    wanted.join(" "),
                    "seed {seed}, p{peer}{test}"
                );
            }
        }
    }
    assert!(cyclic_calls > 40, "{cyclic_calls}");
}
