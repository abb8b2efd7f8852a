//! What the routes answer is what the OpenAPI description says.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::Site;

/// Stricter than JSON Schema: a field that is not described is a fault too.
fn check(value: &Value, schema: &Value, description: &Value, place: &str) {
    if let Some(name) = schema["$ref"].as_str() {
        return check(value, description.pointer(&name[1..]).expect(name), description, place);
    }
    let kinds: &[&str] = match value {
        Value::Null => &["null"],
        Value::Bool(_) => &["boolean"],
        Value::Number(number) if number.is_f64() => &["number"],
        Value::Number(_) => &["number", "integer"],
        Value::String(_) => &["string"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
    };
    assert!(kinds.iter().any(|kind| schema["type"].to_string().contains(kind)), "{place} is {value}");
    assert!(schema["enum"].as_array().is_none_or(|choices| choices.contains(value)), "{place} is {value}");
    for member in value.as_array().into_iter().flatten() {
        check(member, &schema["items"], description, &format!("{place}[]"));
    }
    for name in schema["required"].as_array().into_iter().flatten() {
        assert!(value.get(name.as_str().unwrap()).is_some(), "{place} lacks {name}");
    }
    let is_open = schema.get("properties").or(schema.get("additionalProperties")).is_none();
    for (name, field) in value.as_object().into_iter().flatten().filter(|_| !is_open) {
        let inner = schema["properties"].get(name).or(schema.get("additionalProperties"));
        let place = format!("{place}.{name}");
        check(field, inner.unwrap_or_else(|| panic!("{place} is not in replies.json")), description, &place);
    }
}

#[test]
fn replies_have_the_described_types_and_shapes() {
    let site = Site::new();
    let [p1, p2] = site.network();
    p2.put("theirs", "<t/>");
    let description: Value = serde_json::from_str(&p1.request("GET", "/openapi.json", &[], "").body).unwrap();
    let query = |text: &str| json!({"query": text}).to_string();
    let calling = r#"<a xmlns:axml="urn:axml:1"><axml:call query="1" mode="manual"/></a>"#;
    let steps = [
        ("PUT /docs/a", "<a><b k='1'/><c/></a>"),
        ("PUT /docs/calling", calling),
        ("PUT /services/s", "1"),
        ("POST /query", &query("doc('theirs'), 1")),
        ("POST /update", &query("insert node <d/> into doc('a')/a")),
        ("POST /explain?format=json", &query("1")),
        ("POST /same", &format!("[{}, {}]", query("doc('a')//b"), query("doc('a')//c"))),
        ("POST /words", &query("doc('a')")),
        ("PUT /replicas/theirs@p2", ""),
        ("PUT /replicas/a@p1?copies=2", ""),
        ("GET /docs", ""),
        ("GET /docs/a", ""),
        ("GET /services", ""),
        ("GET /services/s", ""),
        ("GET /history/a", ""),
        ("GET /diff/a", ""),
        ("POST /restore/a?version=1", ""),
        ("POST /validate/a", "<!ELEMENT a EMPTY>"),
        ("POST /cast/a?check", "<!ELEMENT a EMPTY>"),
        ("POST /send/a?to=p2&as=sent", ""),
        ("POST /partition/parts?key=@k", &query("doc('a')//b")),
        ("POST /externalise?to=p2&as=part", &query("doc('a')//c")),
        ("POST /internalise/a", ""),
        ("POST /accept/a", ""),
        ("PUT /types/in/*", "<!ELEMENT a EMPTY>"),
        ("GET /types", ""),
        ("POST /activate/calling", ""),
        ("POST /move/calling?to=p2", ""),
        ("POST /events/log", "<e/>"),
        ("PUT /subscriptions/s", r#"{"watch": {"query": "doc('log')//e"}, "to": {"feed": "news"}}"#),
        ("GET /subscriptions", ""),
        ("PUT /rights/write/a", r#"["p2"]"#),
        ("GET /rights", ""),
        ("POST /tokens/t", ""),
        ("GET /tokens", ""),
        ("PUT /hosted/jobs/*", "[]"),
        ("GET /hosted", ""),
        ("POST /check", ""),
        ("POST /reclaim", ""),
        ("PATCH /settings", "{}"),
        ("GET /settings", ""),
        ("GET /conflicts", ""),
        ("GET /queries", ""),
        ("GET /members", ""),
        ("POST /invite", ""),
        ("GET /status", ""),
        ("GET /metrics", ""),
        ("GET /health", ""),
        ("POST /sign-in", ""),
        ("DELETE /services/s", ""),
        ("DELETE /docs/a", ""),
        ("DELETE /docs?match=parts/*", ""),
    ];
    let mut seen = BTreeSet::new();
    for (line, body) in steps {
        let (method, target) = line.split_once(' ').unwrap();
        let reply = p1.request(method, target, &[("accept", "application/x-ndjson")], body);
        assert!(reply.status < 300, "{line}: {reply:?}");
        let path = target.split('?').next().unwrap();
        let path = path[1..].split_once('/').map_or(path.into(), |(route, _)| format!("/{route}/{{name}}"));
        let content = &description["paths"][&path][method.to_lowercase()]["responses"]["2XX"]["content"];
        let media_type = reply.header("content-type").split(';').next().unwrap();
        let schema = &content[media_type]["schema"];
        assert_eq!(schema.is_null(), reply.body.is_empty(), "{line} answers with {media_type:?}");
        if media_type.ends_with("json") {
            let values = serde_json::Deserializer::from_str(&reply.body).into_iter();
            values.for_each(|value| check(&value.unwrap(), schema, &description, line));
            seen.insert(media_type.to_owned());
        }
    }
    assert_eq!(seen.len(), 2);
    let failure = serde_json::from_str(&p1.request("POST", "/query", &[], &query("1 +")).body).unwrap();
    check(&failure, &description["components"]["schemas"]["Failure"], &description, "a failure");
}
