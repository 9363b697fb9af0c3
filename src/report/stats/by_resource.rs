//! One figure for each row of the table of resources, written as one JSON field each.

use std::{borrow::Cow, ops::Index};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};

use crate::model::resource::Resource;

/// `None` for a resource that the input does not give. The day's later peaks are not written.
#[derive(Clone, Debug)]
pub struct ByResource<T>(Vec<Option<T>>);

impl<T> ByResource<T> {
    pub fn new(figure: impl FnMut(Resource) -> Option<T>) -> Self {
        Self(Resource::at_every_peak().map(figure).collect())
    }
}

impl<T> Index<Resource> for ByResource<T> {
    type Output = Option<T>;

    fn index(&self, resource: Resource) -> &Option<T> {
        &self.0[resource.index()]
    }
}

impl<T: Serialize> Serialize for ByResource<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(Resource::all().map(|resource| (resource.row().name, &self[resource])))
    }
}

impl<T: JsonSchema> JsonSchema for ByResource<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}ByResource", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut fields = serde_json::Map::new();
        for row in Resource::all().map(Resource::row) {
            let mut field = generator.subschema_for::<Option<T>>();
            let about = format!("Of {}. Null without {}.", row.label, row.needs);
            field.insert("description".into(), about.into());
            fields.insert(row.name.into(), field.into());
        }
        let names: Vec<&String> = fields.keys().collect();
        json_schema!({"type": "object", "required": names, "properties": fields})
    }
}
