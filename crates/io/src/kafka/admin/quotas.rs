//! Client quotas, in which `apply` keeps its records.

use kafka_protocol::{
    messages::{
        DescribeClientQuotasRequest, DescribeQuorumRequest, FetchRequest,
        describe_client_quotas_request::ComponentData,
    },
    protocol::StrBytes,
};

use crate::kafka::{
    client::{Client, To},
    error::{Error, Result},
};

pub const CLIENT_ID: StrBytes = StrBytes::from_static_str("client-id");
/// Of Kafka's quotas, only this one is never consulted when records are produced or fetched.
pub const QUOTA: StrBytes = StrBytes::from_static_str("controller_mutation_rate");

/// The protocol's numbers for how a name is matched.
const EXACT: i8 = 0;
const ANY_NAME: i8 = 2;

impl Client {
    /// Whether a removed quota is really gone. With ZooKeeper, Kafka before 3.5 leaves its node behind
    /// (KAFKA-14285). Only KRaft has DescribeQuorum, and 3.5 brought version 15 of Fetch.
    pub fn deletes_quotas(&self) -> Result<bool> {
        self.with_connection(To::Any, |broker| {
            Ok(broker.version::<DescribeQuorumRequest>().is_ok()
                || broker.version::<FetchRequest>().is_ok_and(|version| version >= 15))
        })
    }

    /// The client ids that have a [`QUOTA`], with its value: all of them, or only one. Retried.
    pub fn client_quotas(&self, only: Option<&str>) -> Result<Vec<(String, f64)>> {
        let component = ComponentData::default()
            .with_entity_type(CLIENT_ID)
            .with_match_type(if only.is_some() { EXACT } else { ANY_NAME })
            .with_match(only.map(|id| id.to_owned().into()));
        let request = DescribeClientQuotasRequest::default()
            .with_components(vec![component])
            .with_strict(true);
        let answer = self.retry(|| self.send(To::Any, &request))?;
        Error::check(answer.error_code, "DescribeConfigs")?;
        let quotas = answer.entries.iter().flatten().filter_map(|entry| {
            let id = entry.entity.first()?.entity_name.as_ref()?;
            Some((id.to_string(), entry.values.iter().find(|quota| quota.key == QUOTA)?.value))
        });
        Ok(quotas.collect())
    }
}
