//! The consumer groups that a broker coordinates: how far each has read, and where its members are.

use bytes::{Buf, Bytes};
use kafka_protocol::{
    ResponseError,
    messages::{
        ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, ConsumerProtocolSubscription,
        DescribeGroupsRequest, GroupId, ListGroupsRequest, OffsetFetchRequest,
        list_groups_response::ListedGroup,
    },
    protocol::{Decodable, Message},
};

use crate::{
    kafka::{
        client::{Client, To},
        error::{Error, Result},
    },
    model::cluster::BrokerId,
};

/// The last version that takes one group. Later ones add nothing that is needed here.
const OFFSET_FETCH_VERSION: i16 = 7;

/// By topic: each partition's number and committed offset.
type Offsets = Vec<(String, Vec<(u32, u64)>)>;

#[derive(Default)]
pub struct Group {
    pub offsets: Offsets,
    /// For each topic of each member: the member's `client.rack`, and how many partitions it reads.
    pub assignments: Vec<(String, Option<String>, usize)>,
}

impl Client {
    /// Calls `each` for every group, until it fails. Nothing is retried.
    pub fn for_each_group(
        &self,
        coordinator: BrokerId,
        mut each: impl FnMut(Group) -> Result<()>,
    ) -> Result<()> {
        let to = To::Broker(coordinator);
        let listed = self.send(to, &ListGroupsRequest::default())?;
        Error::check(listed.error_code, "Describe")?;
        // Connect's workers and share groups commit no offsets.
        let consuming = listed
            .groups
            .iter()
            .filter(|own| !["connect", "share"].contains(&own.protocol_type.as_str()));
        for listed in consuming {
            let offsets = self.offsets_of(to, &listed.group_id)?;
            if !offsets.is_empty() {
                // A group's racks only refine an estimate.
                each(Group {
                    offsets,
                    assignments: self.assignments_of(to, listed).unwrap_or_default(),
                })?;
            }
        }
        Ok(())
    }

    fn offsets_of(&self, to: To, group: &GroupId) -> Result<Offsets> {
        let request = OffsetFetchRequest::default().with_group_id(group.clone()).with_topics(None);
        let answer = self.with_connection(to, |connection| {
            connection.send_version(
                &request,
                connection.version::<OffsetFetchRequest>()?.min(OFFSET_FETCH_VERSION),
            )
        })?;
        match ResponseError::try_from_code(answer.error_code) {
            Some(ResponseError::GroupAuthorizationFailed) => {
                return Err(Error::Denied("Describe right on every consumer group".into()));
            }
            Some(ResponseError::GroupIdNotFound) => return Ok(Vec::new()),
            _ => Error::check(answer.error_code, "Describe")?,
        }
        let topics = answer.topics.iter().map(|topic| {
            let each = topic.partitions.iter().filter_map(|own| {
                Some((own.partition_index.try_into().ok()?, own.committed_offset.try_into().ok()?))
            });
            (topic.name.to_string(), each.collect())
        });
        Ok(topics.collect())
    }

    fn assignments_of(
        &self,
        to: To,
        group: &ListedGroup,
    ) -> Result<Vec<(String, Option<String>, usize)>> {
        let (ids, mut all) = (vec![group.group_id.clone()], Vec::new());
        if group.group_state.eq_ignore_ascii_case("empty") {
            return Ok(all);
        }
        if group.group_type.eq_ignore_ascii_case("consumer") {
            let answer =
                self.send(to, &ConsumerGroupDescribeRequest::default().with_group_ids(ids))?;
            for member in answer.groups.iter().flat_map(|own| &own.members) {
                let rack = member.rack_id.as_ref().map(ToString::to_string);
                let topics = member.assignment.topic_partitions.iter();
                all.extend(
                    topics.map(|own| {
                        (own.topic_name.to_string(), rack.clone(), own.partitions.len())
                    }),
                );
            }
        } else if group.protocol_type.as_str() == "consumer" {
            let answer = self.send(to, &DescribeGroupsRequest::default().with_groups(ids))?;
            for member in answer.groups.iter().flat_map(|own| &own.members) {
                let subscription =
                    embedded::<ConsumerProtocolSubscription>(&member.member_metadata);
                let rack = subscription.and_then(|own| Some(own.rack_id?.to_string()));
                let assignment = embedded::<ConsumerProtocolAssignment>(&member.member_assignment);
                let topics = assignment.iter().flat_map(|own| &own.assigned_partitions);
                all.extend(
                    topics.map(|own| (own.topic.to_string(), rack.clone(), own.partitions.len())),
                );
            }
        }
        Ok(all)
    }
}

/// A classic group's members describe themselves in bytes of their own, which begin with a version.
/// A later version only adds fields at the end.
fn embedded<T: Decodable + Message>(bytes: &Bytes) -> Option<T> {
    let mut bytes = bytes.clone();
    let version = bytes.try_get_i16().ok()?;
    T::decode(&mut bytes, version.min(T::VERSIONS.max)).ok()
}
