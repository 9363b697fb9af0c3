//! The JSON with which Prometheus, and the systems that copy its API, answer an instant query.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

pub type Labels = BTreeMap<String, String>;

#[derive(Debug, PartialEq)]
pub struct Series {
    pub labels: Labels,
    /// Finite. A series without such a value is left out, and so is unknown.
    pub value: f64,
}

impl Series {
    /// As in PromQL, a label that is missing is empty.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }
}

/// Why an answer holds no series that can be trusted. Any text in it is the server's own.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// `kind` is Prometheus's `errorType`, such as `timeout` or `bad_data`.
    Failed {
        kind: String,
        message: String,
    },
    /// Some of the data could not be reached.
    Partial(String),
    CutShort,
    /// Such as a login page.
    NotAnAnswer,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    status: String,
    data: Option<Data>,
    #[serde(default)]
    error_type: String,
    #[serde(default)]
    error: String,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics says it this way.
    #[serde(default)]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    metric: Labels,
    /// The time, and the number as text.
    value: (IgnoredAny, String),
}

pub fn read(body: &[u8]) -> Result<Vec<Series>, Fault> {
    let document: Document = serde_json::from_slice(body).map_err(|error| {
        if error.is_eof() && !body.is_empty() { Fault::CutShort } else { Fault::NotAnAnswer }
    })?;
    if document.status == "error" {
        return Err(Fault::Failed { kind: document.error_type, message: document.error });
    }
    // Some releases put advice about a metric's name among the warnings.
    let mut warnings = document.warnings.into_iter().flatten();
    if let Some(warning) = warnings.find(|warning| !warning.starts_with("PromQL info")) {
        return Err(Fault::Partial(warning));
    }
    if document.is_partial {
        return Err(Fault::Partial("isPartial is true".into()));
    }
    let data = document.data.filter(|_| document.status == "success").ok_or(Fault::NotAnAnswer)?;
    let mut series = Vec::with_capacity(data.result.len());
    for Row { metric, value: (_, text) } in data.result {
        let value: f64 = text.parse().map_err(|_| Fault::NotAnAnswer)?;
        series.extend(value.is_finite().then_some(Series { labels: metric, value }));
    }
    Ok(series)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn values(texts: &[&str], warnings: &[&str]) -> Result<Vec<f64>, Fault> {
        let rows: Vec<_> = texts.iter().map(|t| json!({"metric": {}, "value": [1.5, t]})).collect();
        let body = json!({"status": "success", "data": {"result": rows}, "warnings": warnings});
        read(body.to_string().as_bytes()).map(|all| all.iter().map(|s| s.value).collect())
    }

    #[test]
    fn what_is_not_a_finite_number_is_unknown_and_never_zero() {
        assert_eq!(values(&["NaN", "1e3", "+Inf", "0"], &[]), Ok(vec![1000.0, 0.0]));
        assert_eq!(values(&[""], &[]), Err(Fault::NotAnAnswer));
    }

    #[test]
    fn advice_is_not_a_partial_answer() {
        let advice = "PromQL info: metric might not be a counter";
        assert_eq!(values(&["1"], &[advice]), Ok(vec![1.0]));
        assert_eq!(values(&["1"], &[advice, "no store"]), Err(Fault::Partial("no store".into())));
    }
}
