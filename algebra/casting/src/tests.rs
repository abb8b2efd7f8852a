use axml_active::ContentModel;
use axml_formats::{Options, parse_xml};
use axml_tree::NodeId;
use axml_xdm::{Array, Item, Result, Sequence, Str};

use crate::*;

/// Services by name, each with its declaration and its one answer.
struct Table(&'static [(&'static str, &'static str, &'static str)], Vec<String>);

fn tree(xml: &str) -> Written {
    let xml = xml.replace("<call ", "<axml:call xmlns:axml='urn:axml:1' ").replace("</call>", "</axml:call>");
    Written { doc: parse_xml(&xml, true, &Options::default()).unwrap(), author: "home".into() }
}

impl Services for Table {
    fn returns(&mut self, service: &str, _: &str) -> Result<Option<ContentModel>> {
        self.returns_anywhere(service)
    }

    fn returns_anywhere(&mut self, service: &str) -> Result<Option<ContentModel>> {
        self.0.iter().find(|row| row.0 == service).map(|row| ContentModel::parse(row.1)).transpose()
    }

    fn make(&mut self, from: &Written, call: NodeId) -> Result<(Sequence, Str)> {
        let service = from.doc.attribute(call, "", "service").unwrap();
        self.1.push(service.into());
        let answer = tree(self.0.iter().find(|row| row.0 == service).unwrap().2).doc;
        let items = Sequence::from(Item::from(answer.into_root()));
        Ok((
            if service == "array" { Item::from(Array::new(vec![items])).into() } else { items },
            "far".into(),
        ))
    }
}

const SERVICES: &[(&str, &str, &str)] = &[
    ("one", "(a)", "<a/>"),
    ("either", "(a | b)", "<b/>"),
    ("chain", "(a, call:one)", "<a/><call service='one'/>"),
    ("stuffed", "(a)", "<a><b/></a>"),
    ("array", "(a)", "<a/>"),
    ("guarded", "(call:one)", "<call service='one' when='doc(1)'/>"),
    ("selecting", "(call:one)", "<call service='one'><axml:param name='p' select='doc(1)'/></call>"),
    ("storing", "(call:one)", "<call service='one' mode='manual'><a><call service='one'/></a></call>"),
    ("hiding", "(call:one)", "<call service='one' mode='manual'><call query='1'/></call>"),
];

/// The result or the error, and the calls made.
fn cast(dtd: &str, xml: &str, budget: Option<usize>) -> (String, String) {
    let dtd = Dtd::parse(&format!("{dtd} <!ELEMENT a EMPTY> <!ELEMENT b EMPTY>")).unwrap();
    let mut table = Table(SERVICES, Vec::new());
    let text = match Caster::new(&dtd, &mut table).cast(&tree(xml), DEFAULT_DEPTH, budget) {
        Ok(doc) => doc.to_xml().replace(" xmlns:axml=\"urn:axml:1\"", "").replace("axml:", ""),
        Err(error) => error.message().into(),
    };
    (text, table.1.join(" "))
}

#[test]
fn casts_make_just_the_calls_that_the_type_needs() {
    let with_parameter =
        "<r><call service='one'><axml:param name='p'><call service='either'/></axml:param></call></r>";
    for (dtd, xml, budget, expected, calls) in [
        (
            "<!ELEMENT r (s, s)><!ELEMENT s (a)>",
            "<r><s><a/></s> <s><call service='one'/></s></r>",
            None,
            "<r><s><a/></s> <s><a/></s></r>",
            "one",
        ),
        (
            "<!ELEMENT r (a, call:one)>",
            "<r><call service='chain'/></r>",
            None,
            "<r><a/><call service=\"one@far\"/></r>",
            "chain",
        ),
        ("<!ELEMENT r (a*)>", "<r><call service='chain'/></r>", None, "<r><a/><a/></r>", "chain one"),
        (
            "<!ELEMENT r (call:one)><!ELEMENT param:p (a | b)>",
            with_parameter,
            None,
            "<param name=\"p\"><b/></param>",
            "either",
        ),
        ("<!ELEMENT r (call:one | a)><!ELEMENT param:p (a)>", with_parameter, None, "<r><a/></r>", "one"),
        (
            "<!ELEMENT r (call:one)><!ELEMENT param:p (a)>",
            with_parameter,
            None,
            "the parameters of call:one",
            "",
        ),
        (
            "<!ELEMENT r (b)>",
            "<r><call service='either'/></r>",
            None,
            "it fails if call:either returns (a)",
            "",
        ),
        ("<!ELEMENT r (b)>", "<r><call service='either'/></r>", Some(1), "<r><b/></r>", "either"),
        ("<!ELEMENT r (b)>", "<r><call service='either'/></r>", Some(0), "budget of 0 calls", ""),
        (
            "<!ELEMENT r (a)>",
            "<r><call service='either'/></r>",
            Some(9),
            "returned (b), which defeats",
            "either",
        ),
        ("<!ELEMENT r (b)>", "<r><call service='one'/></r>", Some(9), "impossible", ""),
        ("<!ELEMENT r (a)>", "<r><call service='one' when='false()'/></r>", None, "call:one returns ()", ""),
        ("<!ELEMENT r (b)>", "<r><call service='either' returns='(b)'/></r>", None, "<r><b/></r>", "either"),
        (
            "<!ELEMENT r (a)>",
            "<r><call service='stuffed'/></r>",
            None,
            "service stuffed at /r/call returned an element",
            "stuffed",
        ),
        ("<!ELEMENT r (a)>", "<r><call service='none'/></r>", None, "cannot be made", ""),
        ("<!ELEMENT r (a)>", "<r><call service='array'/></r>", None, "<r><a/></r>", "array"),
    ] {
        let (text, made) = cast(dtd, xml, budget);
        assert!(text.replace("axml:", "").contains(expected), "{dtd} {xml}: {text}");
        assert_eq!(made, calls, "{dtd} {xml}");
    }
}

#[test]
fn a_call_that_stays_keeps_the_meaning_that_its_writer_gave_it() {
    for (service, expected) in [
        ("guarded", "<call service=\"one@far\" when=\"doc(1)\" author=\"far\"/>"),
        ("selecting", "<call service=\"one@far\" author=\"far\">"),
        ("storing", "<a><call service=\"one@far\"/></a>"),
        ("hiding", "which only far can vouch for"),
    ] {
        let (text, _) = cast("<!ELEMENT r (call:one)>", &format!("<r><call service='{service}'/></r>"), None);
        assert!(text.contains(expected), "{service}: {text}");
    }
}

#[test]
fn an_element_with_the_prefix_call_is_validated_like_any_other() {
    let dtd = Dtd::parse("<!ELEMENT r ANY><!ELEMENT call:log EMPTY>").unwrap();
    let verdict = |xml| validate(&tree(xml).doc, &dtd).unwrap().verdict;
    assert_eq!(verdict("<call:log xmlns:call='urn:phone'/>"), Verdict::Safe);
    assert_eq!(verdict("<r><call:log xmlns:call='urn:phone'>text</call:log></r>"), Verdict::Impossible);
}

#[test]
fn validation_names_the_place_and_the_cause() {
    let dtd = Dtd::parse(
        "<?xml version='1.0'?><!DOCTYPE r [ <!-- it's a list --> <!ENTITY % text '#PCDATA'> <!ENTITY % on 'INCLUDE'>
         <!ELEMENT r (t+, call:more?)> <![%on;[ <!ELEMENT t (%text;)> <![IGNORE[ <!ELEMENT t ANY> ]]> ]]>
         <!ATTLIST t id ID #REQUIRED see IDREFS #IMPLIED kind (x|y) 'x' unit CDATA #FIXED '>%'> ]>",
    )
    .unwrap();
    for (xml, fault) in [
        ("<r><t id='a' see='a b' unit='>%'>1</t><t id='b' kind='y'/><call service='more@p2'/></r>", ""),
        ("<t id='a'/>", "/t: the root must be r"),
        ("<r/>", "/r: () ends too soon for (t+, call:more?)"),
        ("<r><t id='a'/>text</r>", "/r: child 2 is #PCDATA, which"),
        ("<r><t id='a'/><t id='a'/></r>", "/r/t[2]: the attribute id"),
        ("<r><t/></r>", "/r/t: the attribute id is missing"),
        ("<r><t id='a' kind='z'/></r>", "/r/t: the attribute kind"),
        ("<r><t id='a' other=''/></r>", "/r/t: the attribute other is not declared"),
        ("<r><t id='a' see='b'/></r>", "/r/t: no element has the ID"),
    ] {
        let decision = validate(&tree(xml).doc, &dtd).unwrap();
        assert_eq!(decision.verdict == Verdict::Safe, fault.is_empty(), "{xml}: {decision}");
        assert!(decision.to_string().starts_with(fault), "{xml}: {decision}");
    }
}

#[test]
fn a_bad_dtd_is_refused_with_its_line() {
    let doubling: String = (0..40).map(|n| format!("<!ENTITY % e{} '%e{n};%e{n};'>", n + 1)).collect();
    for (text, cause) in [
        ("<!ELEMENT a EMPTY>\r\n<!ELEMENT b (a,|)>", "line 2"),
        ("<!ELEMENT a EMPTY><!ELEMENT a ANY>", "declared twice"),
        ("<!ENTITY % far SYSTEM 'far.dtd'> %far;", "never fetched"),
        ("<!ELEMENT a (b)", "missing"),
        ("<!ATTLIST a b CDATA>", "ends too soon"),
        ("<a/>", "expected a declaration"),
        ("", "no element"),
        (&format!("<!ENTITY % e0 'x'>{doubling}"), "MiB"),
    ] {
        let error = Dtd::parse(text).err().unwrap();
        assert!(error.message().contains(cause), "{text}: {}", error.message());
    }
}

#[test]
fn a_fixed_value_is_read_as_in_a_document() {
    let dtd =
        "<!ENTITY firm 'Smith &amp; Co'><!ELEMENT r EMPTY><!ATTLIST r by CDATA #FIXED '&firm;&#x21;\n'>";
    let verdict = |xml| validate(&tree(xml).doc, &Dtd::parse(dtd).unwrap()).unwrap().verdict;
    assert_eq!(verdict("<r by='Smith &amp; Co! '/>"), Verdict::Safe);
    assert_eq!(verdict("<r by='&amp;firm;&amp;#x21; '/>"), Verdict::Impossible);
}

#[test]
fn the_limits_of_a_type_hold_at_their_edges() {
    let outcome = |dtd: String| {
        let decision = Dtd::parse(&dtd).and_then(|dtd| validate(&tree("<r/>").doc, &dtd));
        decision.map_or_else(|error| error.message().to_owned(), |_| "decided".into())
    };
    let names = |count, suffix| Vec::from_iter((0..count).map(|n| format!("e{n}{suffix}"))).join(",");
    let sequence = |count, suffix| format!("<!ELEMENT r ({})>", names(count, suffix));
    let groups = |depth| format!("<!ELEMENT r {}r{}>", "(".repeat(depth), ")".repeat(depth));
    let sections = |depth| format!("{}<!ELEMENT r ANY>{}", "<![INCLUDE[".repeat(depth), "]]>".repeat(depth));
    // Each level's reference is written with a bare `%`, so that it is expanded only when it is used.
    let entities = |depth: usize| {
        let levels: String = (1..depth).map(|n| format!("<!ENTITY % e{n} '%sign;e{};'>", n - 1)).collect();
        format!("<!ENTITY % sign '%'><!ENTITY % e0 '<!ELEMENT r ANY>'>{levels}%e{};", depth - 1)
    };
    // A use adds its text and one byte.
    let added = |last: usize| {
        let (piece, last) = ("x".repeat((1 << 20) - 1), "x".repeat(last - 1));
        format!(
            "<!ENTITY % a '{piece}'><!ENTITY % b '{last}'><!ENTITY % c '{}%b;'><!ELEMENT r ANY>",
            "%a;".repeat(15)
        )
    };
    for (under, past, cause) in [
        (sequence(4094, ""), sequence(4095, ""), "4096 states"),
        (sequence(300, "?"), sequence(4000, "?"), "5000000 steps"),
        (groups(64), groups(65), "64 deep"),
        (entities(64), entities(65), "64 deep"),
        (added(1 << 20), added((1 << 20) + 1), "16 MiB"),
        (sections(64), sections(65), "64 deep"),
    ] {
        assert_eq!(outcome(under), "decided", "{cause}");
        assert!(outcome(past).contains(cause), "{cause}");
    }
    let (dtd, mut table) = (Dtd::parse("<!ELEMENT r ANY>").unwrap(), Table(SERVICES, Vec::new()));
    let decides = |depth| Caster::new(&dtd, &mut table).decide(&tree("<r/>"), depth).is_ok();
    assert_eq!([100, 101].map(decides), [true, false]);
}
