//! The JSON schemas of replies, which `replies.json` gives in short.
//!
//! There, each route has a shape for each media type, and a route that is not listed answers with no
//! body. A stream of JSON lines has the shape of one line. A shape is one of:
//!
//! | Written | Means |
//! |---|---|
//! | `"string\|null"` | any of these JSON types |
//! | `"=add\|remove"` | one of these strings |
//! | `"Row"` | the shape of that name |
//! | `[shape]` | an array |
//! | `{"always": shape, "sometimes?": shape}` | an object |
//! | `{"*": shape}` | an object with any keys |

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

static TABLE: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("replies.json")).expect("the table is JSON"));

pub(super) fn schema(shape: &Value) -> Value {
    match shape {
        Value::String(text) => match text.strip_prefix('=') {
            Some(choices) => json!({"type": "string", "enum": Vec::from_iter(choices.split('|'))}),
            None if text.starts_with(char::is_uppercase) => {
                json!({"$ref": format!("#/components/schemas/{text}")})
            }
            None if text.contains('|') => json!({"type": Vec::from_iter(text.split('|'))}),
            None => json!({"type": text}),
        },
        Value::Object(fields) if fields.contains_key("*") => {
            json!({"type": "object", "additionalProperties": schema(&fields["*"])})
        }
        Value::Object(fields) => json!({
            "type": "object",
            "required": Vec::from_iter(fields.keys().filter(|key| !key.ends_with('?'))),
            "properties": Map::from_iter(fields.iter().map(|(key, shape)| (key.replace('?', ""), schema(shape)))),
        }),
        array => json!({"type": "array", "items": schema(&array[0])}),
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// The schemas that others refer to by name.
pub(super) fn named() -> Map<String, Value> {
    entries(&TABLE["shapes"]).map(|(name, shape)| (name.clone(), schema(shape))).collect()
}

/// OpenAPI's `content` for the successful replies of a route such as `GET /docs/`.
pub(super) fn content(route: &str) -> Map<String, Value> {
    let media_type = |short: &str| if short == "json" { "application/json".into() } else { short.to_owned() };
    let reply = |(short, shape): (&String, _)| (media_type(short), json!({"schema": schema(shape)}));
    entries(&TABLE["replies"][route]).map(reply).collect()
}

#[cfg(test)]
pub(super) fn routes() -> impl Iterator<Item = &'static str> {
    entries(&TABLE["replies"]).map(|(route, _)| route.as_str())
}
