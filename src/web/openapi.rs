//! The OpenAPI 3.1 description of the API.

use schemars::{Schema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::api::{Endpoint, Problem, endpoints};

pub fn openapi() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|own| own.definitions_path = "/components/schemas".into());
    let (mut written, mut read) =
        (settings.clone().for_serialize().into_generator(), settings.into_generator());
    let content = |schema: Schema| json!({"application/json": {"schema": schema}});
    let refusal = json!({"description": "Why it was refused", "content": content(written.subschema_for::<Problem>())});
    let mut paths = Map::new();
    for Endpoint { path, summary, body, answer, .. } in endpoints() {
        let mut operation = json!({
            "operationId": path.rsplit('/').next(),
            "summary": summary,
            "responses": {"200": {"description": "Done", "content": content(answer(&mut written))}, "default": refusal},
        });
        if let Some(body) = body {
            operation["requestBody"] =
                json!({"required": true, "content": content(body(&mut read))});
            operation["security"] = json!([{"token": []}]);
        }
        paths.insert(path.into(), json!({if body.is_some() { "post" } else { "get" }: operation}));
    }
    let mut schemas = written.take_definitions(true);
    schemas.extend(read.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "rackplan serve",
            "version": "1",
            "description": "Reading needs a token too, unless only this machine can reach the service.",
        },
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}
