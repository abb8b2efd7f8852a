//! `GET /openapi.json`. Its operations are the table of routes, and `openapi.txt` and `replies.json` say more of each.

use serde_json::{Map, Value, json};

use super::{OPEN, ROUTES, shapes};
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

/// A row for each route: method and path, summary, kind of body, and query parameters.
const DETAILS: &str = include_str!("openapi.txt");

fn details() -> impl Iterator<Item = [&'static str; 4]> {
    DETAILS.lines().map(|line| {
        let mut cells = line.split('|').map(str::trim);
        std::array::from_fn(|_| cells.next().unwrap_or_default())
    })
}

/// The row of a route. One that has none is described by its method and path alone.
fn details_of(method: &str, prefix: &str) -> Option<[&'static str; 4]> {
    details().find(|row| row[0].split_once(' ') == Some((method, prefix)))
}

/// A misspelt `copies` must not pass for a write that was asked to wait and did.
pub(super) fn check_spelling(exchange: &Exchange) -> Result<(), Failure> {
    let Some(given) = exchange.request.uri.query() else { return Ok(()) };
    let Some([.., parameters]) = details_of(exchange.route.0, exchange.route.1) else { return Ok(()) };
    for (name, _) in form_urlencoded::parse(given.as_bytes()) {
        if !parameters.split(' ').any(|known| known == name)
            && let Some(meant) = axml_syntax::suggest(&name, parameters.split_whitespace())
        {
            return Err(Failure::bad_request(format!(
                "there is no parameter `{name}`; did you mean `{meant}`?"
            )));
        }
    }
    Ok(())
}

pub fn get(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let mut paths = Map::new();
    for &(method, prefix, _) in ROUTES.iter().chain(OPEN) {
        let path = if prefix.ends_with('/') { format!("{prefix}{{name}}") } else { prefix.to_owned() };
        paths.entry(path).or_insert_with(|| json!({}))[method.to_lowercase()] = operation(method, prefix);
    }
    exchange.reply(&json!({
        "openapi": "3.1.0",
        "info": {"title": "axml", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": peer.api.url}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": schemas()},
    }))
}

fn operation(method: &str, prefix: &str) -> Value {
    let key = format!("{method} {prefix}");
    let [_, summary, body, parameters] = details_of(method, prefix).unwrap_or(["", &key, "", ""]);
    let parameter = |name: &str, place: &str| json!({"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}});
    let in_path = prefix.ends_with('/').then(|| parameter("name", "path"));
    let in_query = parameters.split_whitespace().map(|name| parameter(name, "query"));
    let schema = |name: &str| shapes::schema(&name.into());
    let as_json = |schema: Value| json!({"application/json": {"schema": schema}});
    let mut operation = json!({
        "operationId": method.to_lowercase() + &prefix.replace(['/', '.', '-'], "_"),
        "summary": summary,
        "parameters": in_path.into_iter().chain(in_query).collect::<Vec<_>>(),
        "responses": {
            "2XX": {"description": "It succeeded", "content": shapes::content(&key)},
            "default": {"description": "It failed", "content": as_json(schema("Failure"))},
        },
    });
    let content = match body {
        "" => None,
        "query" => Some(as_json(schema("Query"))),
        "queries" => Some(as_json(json!({"type": "array", "items": schema("Query")}))),
        media_type => Some(json!({media_type: {}})),
    };
    if let Some(content) = content {
        operation["requestBody"] = json!({"required": body.starts_with("quer"), "content": content});
    }
    if OPEN.iter().any(|route| (route.0, route.1) == (method, prefix)) {
        operation["security"] = json!([]);
    }
    operation
}

fn schemas() -> Map<String, Value> {
    let text = json!({"type": "string"});
    let mut query = json!({
        "query": text,
        "context": text,
        "vars": {"type": "object"},
        "namespaces": {"type": "array", "items": {"type": "array", "items": text}},
    });
    // The switches, and their defaults, are those that a request serialises.
    let request = json!(axml_engine::Request::new(""));
    for (name, default) in request.as_object().into_iter().flatten().filter(|(_, value)| value.is_boolean()) {
        query[name] = json!({"type": "boolean", "default": default});
    }
    let mut schemas = shapes::named();
    schemas.insert("Query".into(), json!({"type": "object", "required": ["query"], "properties": query}));
    schemas
}

#[cfg(test)]
#[test]
fn only_routes_are_described() {
    for key in details().map(|[key, ..]| key).chain(shapes::routes()) {
        assert!(
            ROUTES.iter().chain(OPEN).any(|(method, path, _)| key == format!("{method} {path}")),
            "{key}"
        );
    }
}
