mod limits;

use std::io::Write;

use super::*;

/// The document's nodes as XML, or the error.
fn outcome(bytes: impl AsRef<[u8]>, format: Format, options: &Options) -> String {
    match read(bytes.as_ref(), format, options) {
        Ok(doc) => doc.into_root().to_xml(),
        Err(error) => format!("error: {error}"),
    }
}

/// An expected error need only start the actual one.
#[track_caller]
fn check(format: Format, cases: &[(&str, &str)]) {
    for (input, expected) in cases {
        let got = outcome(input, format, &Options::default());
        let fits = if expected.starts_with("error") { got.starts_with(expected) } else { got == *expected };
        assert!(fits, "{input:?}\n     got: {got}\nexpected: {expected}");
    }
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn xml_is_normalised() {
    check(
        Format::Xml,
        &[
            ("\u{FEFF}<?xml version='1.0'?>\r\n<a>x\r\ny\rz&#13;</a >\n", "<a>x\ny\nz&#xD;</a>"),
            ("<a b = 'x\n\ty&#10;' c=\"&lt;'\"/>", "<a b=\"x  y&#xA;\" c=\"&lt;'\"/>"),
            ("<!--c--><a><![CDATA[<]]><![CDATA[]]]]>&gt;<?p  d ?></a>", "<!--c--><a>&lt;]]&gt;<?p d ?></a>"),
            ("<a xmlns='u&amp;'><b xmlns=''/></a>", "<a xmlns=\"u&amp;\"><b xmlns=\"\"/></a>"),
        ],
    );
}

#[test]
fn the_internal_subset_counts() {
    check(
        Format::Xml,
        &[
            (
                "<!DOCTYPE a [<!ENTITY e '<b>&f;</b>'><!ENTITY f 'x&#38;amp;'>]><a c='&f;'>&e;</a>",
                "<a c=\"x&amp;\"><b>x&amp;</b></a>",
            ),
            (
                "<!DOCTYPE a [<!ATTLIST a i ID #IMPLIED xmlns CDATA 'u' d CDATA ' v'>]><a i=' k '/>",
                "<a xmlns=\"u\" i=\"k\" d=\" v\"/>",
            ),
            ("<!DOCTYPE a [<!ENTITY % p '<!ENTITY e \"]>\">'>%p;]><a>&e;</a>", "<a>]&gt;</a>"),
            ("<!DOCTYPE a SYSTEM 'a.dtd'><a>&eacute;</a>", "<a>é</a>"),
            ("<a>&nbsp;</a>", "error: line 1, column 4: the entity &nbsp; is HTML's"),
            (
                "<!DOCTYPE a SYSTEM 'a.dtd'><a>&own;</a>",
                "error: line 1, column 31: the entity &own; is not declared",
            ),
            (
                "<!DOCTYPE a [<!ENTITY e SYSTEM 'e.txt'>]><a>&e;</a>",
                "error: line 1, column 45: the entity &e; is external",
            ),
            (
                "<!DOCTYPE a [<!ENTITY e '&e;'>]><a>&e;</a>",
                "error: line 1, column 36: in entity 'e': the entity 'e' refers",
            ),
            (
                "<!DOCTYPE a [<!ENTITY e '<b>'>]><a>&e;</b></a>",
                "error: line 1, column 36: in entity 'e': <b> is never",
            ),
        ],
    );
    let types = attribute_types("<!DOCTYPE a [<!ATTLIST a i ID #IMPLIED>]>");
    assert_eq!(types, [("a".into(), "i".into(), AttributeType::Id)]);
}

#[test]
fn malformed_xml_is_refused_with_its_place() {
    check(
        Format::Xml,
        &[
            ("", "error: line 1, column 1: the input holds no element"),
            ("<a>\n<b>\n</a>", "error: line 3, column 1: found </a>, but <b> of line 2 is still open"),
            ("<a>\n<b/>", "error: line 2, column 5: the input ends before <a> of line 1 is closed"),
            ("<a/><b/>", "error: line 1, column 5: this is a second root"),
            ("<a/>x", "error: line 1, column 5: text may not follow"),
            ("<a>é & b</a>", "error: line 1, column 6: '&' starts no reference"),
            ("<a>]]></a>", "error: line 1, column 4: text may not hold ']]>'"),
            ("<a>\u{1}</a>", "error: line 1, column 4: U+0001"),
            ("<a>&#0;</a>", "error: line 1, column 4: &#0; is not a character"),
            ("<1/>", "error: line 1, column 2: a name may not start with '1'"),
            ("<a b='<'/>", "error: line 1, column 7: an attribute value may not hold '<'"),
            ("<a b='' b=''/>", "error: line 1, column 9: the attribute 'b' is given twice"),
            ("<a b='c'", "error: line 1, column 9: the tag <a is never closed"),
            ("<a/ >", "error: line 1, column 4: expected '>'"),
            ("<a></ab>", "error: line 1, column 4: found </ab>, but <a> of line 1"),
            ("<a></a b>", "error: line 1, column 4: an end tag is written </name>"),
            ("<a b=''c=''/>", "error: line 1, column 8: expected a space"),
            (
                "<a xmlns:p='u' xmlns:q='u' p:b='' q:b=''/>",
                "error: line 1, column 35: the attribute 'q:b' is given twice",
            ),
            ("<a><b xmlns:p='u'/><p:c/></a>", "error: line 1, column 21: the prefix 'p' is not declared"),
            ("<a xmlns:p=''/>", "error: line 1, column 4: a prefix may not be bound to an empty"),
            (" <?xml version='1.0'?><a/>", "error: line 1, column 2: the XML declaration"),
            ("<a><!-- -- --></a>", "error: line 1, column 9: a comment may not hold '--'"),
        ],
    );
}

#[test]
fn encodings_are_honoured() {
    let xml = |bytes: &[u8]| outcome(bytes, Format::Xml, &Options::default());
    assert_eq!(xml(&utf16("<a>é𝄞</a>")), "<a>é𝄞</a>");
    assert_eq!(xml(b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xE9\x80</a>"), "<a>é\u{80}</a>");
    assert_eq!(xml(b"<?xml version='1.0' encoding='windows-1252'?><a>\x80</a>"), "<a>€</a>");
    assert!(xml(b"<a>\xE9</a>").starts_with("error: line 1, column 4: these bytes are not valid UTF-8"));
    assert!(xml(b"<?xml version='1.0' encoding='UTF-16'?><a/>").contains("but is saved as UTF-8"));
    assert_eq!(outcome(utf16("\"é\""), Format::Json, &Options::default()), "<json>é</json>");
    assert!(
        outcome(b"<meta charset=latin1>\xE9", Format::Html, &Options::default()).contains("<body>é</body>")
    );
    let options = Options { encoding: Some(encoding_rs::WINDOWS_1252), ..Options::named("t.csv") };
    assert_eq!(outcome(b"a\n\xE9", Format::Csv, &options), "<csv><row><a>é</a></row></csv>");
    assert!(
        outcome(b"a\n\xE9", Format::Csv, &Options::named("t.csv"))
            .starts_with("error: t.csv, line 2, column 1: ")
    );
}

/// Tokens of every kind fall across the ends of batches, on both the one-thread and the two-thread path.
#[test]
fn a_long_document_reads_as_its_parts_do() {
    let parts = [
        ("<b c='é&amp;'>", "<b c=\"é&amp;\">"),
        ("]]", "]]"),
        ("\r\n𝄞&#65;\u{FEFF}", "\n𝄞A\u{FEFF}"),
        ("<![CDATA[<]]>", "&lt;"),
        ("<!--x--><?p q?></b>", "<!--x--><?p q?></b>"),
    ];
    let (input, expected): (String, String) = parts.into_iter().unzip();
    let mut random = fastrand::Rng::with_seed(1);
    let (mut long, mut whole) = (String::from("<a>"), String::from("<a>"));
    while long.len() < 6 << 20 {
        let padding = "x".repeat(random.usize(..7));
        long.extend([&*input, &padding]);
        whole.extend([&*expected, &padding]);
    }
    assert!(outcome(long.clone() + "</a>", Format::Xml, &Options::default()) == whole + "</a>");
    let lines = long.lines().count() + 1;
    let error = format!("error: line {lines}, column 1: found </z>, but <a> of line 1 is still open");
    assert_eq!(outcome(long + "\n</z>", Format::Xml, &Options::default()), error);
}

/// Each kind of token is longer than several batches, and holds what would end another kind.
#[test]
fn tokens_may_span_batches() {
    let long = |part: &str| part.repeat(600_000 / part.len());
    let (plain, marked) = (long("é;>]x"), long("<a b='&c"));
    for xml in [
        format!("<a>{}</a>", long("é&amp;]]x")),
        format!("<a b=\"{}\">{}</a>", long("é&amp;'"), long("x")),
        format!("<a><!--{marked}--><!--{plain}--><?p {marked}?>x</a>"),
        format!("<!DOCTYPE a [<!--{marked}-->{}]><a/>", long("<!ENTITY e '<b/>'>")),
        format!("<{0}>{1}</{0}>", "n".repeat(60_000), format!("<{0}>x</{0}>", "m".repeat(17)).repeat(9_000)),
    ] {
        assert!(read_xml(xml.as_bytes(), &Options::default()).unwrap().to_xml() == xml, "{}", &xml[..20]);
    }
    let cdata = read_xml(format!("<a><![CDATA[{marked}]]></a>").as_bytes(), &Options::default()).unwrap();
    assert!(cdata.string_value(cdata.root()) == marked);
    let unclosed = outcome(format!("<a>\n<!--{marked}"), Format::Xml, &Options::default());
    assert!(unclosed.starts_with("error: line 2, column 1: comment not closed"), "{unclosed}");
    // The end of the first batch falls at each place in the forbidden text.
    for length in (257 << 10) - 8..(257 << 10) {
        let got = outcome(format!("<a>{}]]></a>", "x".repeat(length)), Format::Xml, &Options::default());
        assert!(got.contains("may not hold ']]>'"), "{length}");
    }
}

#[test]
fn a_doctype_keeps_its_place() {
    for xml in
        ["<!DOCTYPE a><!--c--><?p?><a/>", "<!--b--><!DOCTYPE a><!--c--><a/>", "<?p?><!DOCTYPE a><a/><!--c-->"]
    {
        let doc = read_xml(xml.as_bytes(), &Options::default()).unwrap();
        assert_eq!((&*doc.to_xml(), doc.doctype()), (xml, Some("<!DOCTYPE a>")));
    }
}

#[test]
fn events_are_elements_under_one() {
    let events =
        |text: &str| read_marked_events(text.as_bytes(), None, &Options::default()).map(|doc| doc.to_xml());
    let two = events("<?xml version='1.0'?>\n<a> <!--x--></a> <!--y--><?p?>\n<b/>");
    assert_eq!(two.unwrap(), "<events><a> <!--x--></a><b/></events>");
    assert_eq!(events(" ").unwrap(), "<events/>");
    assert!(events("<a/>x").unwrap_err().to_string().starts_with("line 1, column 5: an event is an element"));
    assert!(events("<a/></events>").unwrap_err().to_string().contains("closes no element"));
}

#[test]
fn each_event_is_marked_unless_it_declares_the_prefix_or_the_namespace() {
    let (text, name) =
        ("<a><b/></a><c x='1' xmlns='v'/><d xmlns:m='v'/><e xmlns:n='u'/>", Name::new("m", "u", "at"));
    let read = |text: &str| read_marked_events(text.as_bytes(), Some((&name, "9")), &Options::default());
    assert_eq!(
        read(text).unwrap().to_xml(),
        r#"<events xmlns:m="u"><a m:at="9"><b/></a><c xmlns="v" x="1" m:at="9"/><d xmlns:m="v"/><e xmlns:n="u"/></events>"#
    );
    assert!(read("<a><m:b/></a>").unwrap_err().to_string().contains("not declared"));
}

#[test]
fn damaged_input_never_panics() {
    let samples = [
        (
            Format::Xml,
            "<?xml version='1.0'?><!DOCTYPE a [<!ENTITY é '<b/>'><!ATTLIST a c (x|y) 'x'><!ELEMENT a (b|c)*>]><a xmlns:p='u' p:é='&#65;'>&é;<![CDATA[é]]><!--é--><?p é?></a>",
        ),
        (Format::Json, r#"{"é":[1.5e3,true,null,"é\u00e9\ud834\udd1e\né"],"":{}}"#),
        (Format::Csv, "sep=;\r\ntitle\né;\"b\"\n\"1\n\"\"\";é\n"),
        (Format::Html, "<table>é<b><tr><td é:a=1><p></b><svg xlink:href=x><!--é--><template>x"),
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for (format, sample) in samples {
        for _ in 0..1500 {
            let mut chars: Vec<_> = sample.chars().collect();
            for _ in 0..random.usize(1..4) {
                let (at, from) = (random.usize(..chars.len()), random.usize(..chars.len()));
                match random.u8(..3) {
                    0 => drop(chars.remove(at)),
                    1 => chars.insert(at, chars[from]),
                    _ => chars.swap(at, from),
                }
            }
            // Whatever is accepted is XML that reads back the same.
            if let Ok(doc) = read(String::from_iter(chars).as_bytes(), format, &Options::default()) {
                let xml = doc.into_root().to_xml();
                assert_eq!(outcome(&xml, Format::Xml, &Options::default()), xml);
            }
        }
    }
}

#[test]
fn json_maps_to_elements() {
    check(
        Format::Json,
        &[
            (
                r#"{"a":"x","n":1.50,"b":[true,null]}"#,
                r#"<json><a>x</a><n _type="number">1.50</n><b _type="array"><item _type="boolean">true</item><item _type="null"/></b></json>"#,
            ),
            (
                r#"{"a b":{},"1":"\ud834\udd1e","":""}"#,
                r#"<json><a_b _key="a b" _type="object"/><_1 _key="1">𝄞</_1><_ _key=""/></json>"#,
            ),
            (
                r#"["a\\b","\u0000\\\ud800"]"#,
                r#"<json _type="array"><item>a\b</item><item _type="escaped">\u0000\\\uD800</item></json>"#,
            ),
            ("[1,\n]", "error: line 2, column 1: JSON allows no comma before ']'"),
            ("{'a':1}", "error: line 1, column 2: expected a key in double quotes"),
            ("[01]", "error: line 1, column 3: expected ',' or ']'"),
            ("{}\n{}", "error: line 2, column 1: a second value starts here"),
            ("", "error: line 1, column 1: expected a JSON value, but the input ends"),
        ],
    );
    check(
        Format::JsonLines,
        &[
            (
                "{\"a\":\"x\"}\r\n\r\n\"y\"",
                r#"<json _type="array"><item><a>x</a></item><item>y</item></json>"#,
            ),
            ("", r#"<json _type="array"/>"#),
            ("1\n{\"a\"", "error: line 2, column 5: expected ':'"),
        ],
    );
}

#[test]
fn csv_reads_as_people_save_it() {
    let table =
        r#"<csv><row><a>1,5</a><b_c _key="b c">x</b_c></row><row><a>2</a><b_c _key="b c"/></row></csv>"#;
    check(
        Format::Csv,
        &[
            ("a,b c\n\"1,5\",x\n2,\n", table),
            ("\u{FEFF}a;b c\r\n1,5;x\r\n;\r\n\r\n2\r\n", table),
            ("a\t b c \t\r1,5\tx\t\r2\t\t", table),
            ("sep=|\n\n\"a\"|\"b c\"\n1,5|x\n2|", table),
            (
                "a,b\n1,2\n\n1,2,3",
                "error: line 4, column 1: this row has 3 cells, but line 1 names 2 columns",
            ),
            (
                "a,b\r\n1,2\r\n1,\"2\r\n3,4\r\n",
                "error: line 3, column 1: a quote in this row is never closed",
            ),
            (",a\n0,\"x\r\ny\"", "<csv><row><column1>0</column1><a>x\ny</a></row></csv>"),
            ("a, b c\n\"1,5\", \"x\"\n2, ", table),
            ("a\nx\ny;z", "<csv><row><a>x</a></row><row><a>y;z</a></row></csv>"),
            ("a\n1,5\n2,5", "error: line 2, column 1: 1 is no name for a column"),
            ("Who,,Sums\na,b,c", "error: line 1, column 1: this row gives column 2 no name"),
            ("", "<csv/>"),
            (
                "a, b\n5\" pipe, x\n\"1\"\", 2\", y",
                "<csv><row><a>5\" pipe</a><b>x</b></row><row><a>1\", 2</a><b>y</b></row></csv>",
            ),
            ("a,b\r1,2\r1,2,3\r", "error: line 3, column 1: this row has 3 cells"),
        ],
    );
    let headed = |header, text| outcome(text, Format::Csv, &Options { header, ..Options::default() });
    assert_eq!(headed(Some(0), "1,2"), "<csv><row><column1>1</column1><column2>2</column2></row></csv>");
    assert_eq!(headed(None, "Sales;\n\na;b\n1;2"), "<csv><!--Sales--><row><a>1</a><b>2</b></row></csv>");
    for text in ["By,Ann\na,b\n1,2", "By,Ann\r\na,b\r\n1,2", "By,Ann\ra,b\r1,2"] {
        assert_eq!(headed(Some(2), text), "<csv><!--By Ann--><row><a>1</a><b>2</b></row></csv>");
    }
    assert_eq!(
        headed(Some(3), "a,b\n1,2"),
        "error: --header gives line 3, but the last row starts on line 2"
    );
    assert_eq!(headed(Some(1), ""), "<csv/>");
}

/// The end of the first part of the input falls at each place in a run of values of every kind.
#[test]
fn json_and_csv_read_the_same_wherever_a_part_ends() {
    let cases = [
        (Format::Json, "[", ' ', r#"{"é\n" :[-1.5e3,true,"\ud834\udd1e",{}]}, 12]"#),
        (Format::JsonLines, "1", '\n', "23 null\n"),
        (Format::Csv, "a, b", '\n', "\u{FEFF}x, \"1\r\n\"\",\"\r\né, 2"),
    ];
    for (format, head, filler, tail) in cases {
        let read = |length| {
            let text = format!("{head}{}{tail}", String::from(filler).repeat(length));
            outcome(text, format, &Options::default())
        };
        let expected = read(1);
        assert!(!expected.starts_with("error"), "{expected}");
        (0..=tail.len())
            .for_each(|cut| assert_eq!(read(input::STRIDE - head.len() - cut), expected, "{cut}"));
    }
    let lines = "\n".repeat(2 * input::STRIDE);
    for (format, text) in
        [(Format::Json, format!("[1{lines}x]")), (Format::Csv, format!("a,b{lines}\"1,2\n"))]
    {
        let place = format!("error: line {}, column 1: ", lines.len() + 1);
        assert!(outcome(text, format, &Options::default()).starts_with(&place), "{format}");
    }
}

#[test]
fn csv_that_can_be_read_two_ways_is_refused() {
    for (text, cause) in [
        ("full name\nSmith, John\nDoe, Jane\n", "rather than a title"),
        ("name,\nx,y\nz,w\n", "rather than a title"),
        ("part name,,\nx,1,2\ny,3,4\n", "rather than a title"),
        ("a,b\n\"5\" pipe\",2\n", "follows a closing quote"),
    ] {
        let got = outcome(text, Format::Csv, &Options::default());
        assert!(got.contains(cause), "{text:?}: {got}");
    }
    let plain = outcome("a,b\n5\" pipe,\"x\"\"y\"\n", Format::Csv, &Options::default());
    assert!(plain.contains("<a>5\" pipe</a><b>x\"y</b>"), "{plain}");
}

#[test]
fn html_reads_as_in_a_browser() {
    check(
        Format::Html,
        &[
            (
                "<!doctype html><P class=a>1&nbsp;<b>2<p>3",
                "<html><head/><body><p class=\"a\">1\u{A0}<b>2</b></p><p><b>3</b></p></body></html>",
            ),
            (
                "<p @=1 #=2 %=3 ?=4>",
                r#"<html><head/><body><p _="1" __="2" ___3="3" ___4="4"/></body></html>"#,
            ),
            (
                "<table>x<td @a=1 xmlns=u><!--a--b--->",
                "<html><head/><body>x<table><tbody><tr><td _a=\"1\" _xmlns=\"u\"><!--a- -b- --></td></tr></tbody></table></body></html>",
            ),
        ],
    );
}

#[test]
fn gzip_is_unpacked_and_checked() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(b"<a>x</a>").unwrap();
    let packed = encoder.finish().unwrap();
    assert_eq!(outcome(&packed, Format::Xml, &Options::default()), "<a>x</a>");
    assert!(
        outcome(&packed[..packed.len() - 3], Format::Xml, &Options::default()).starts_with("error: gzip: ")
    );
    assert_eq!(Format::of_name("logs/A.NDJSON.gz"), Some(Format::JsonLines));
    assert_eq!(Format::of_media_type("application/atom+xml; charset=utf-8"), Some(Format::Xml));
}
