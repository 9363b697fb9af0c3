//! Every partition, and the settings of its topic.

use anyhow::{anyhow, bail};
use itertools::Itertools;

use crate::{
    formats::{
        cluster::facts::{Facts, TOPIC_CONFIGS},
        input::Origin,
    },
    kafka::{Client, Configs, Error, ResponseError, TopicState},
    model::{cluster::Partition, warning::Warning},
    text::{count, list},
};

/// Every partition that the user may see, sorted by its topic's number in `facts` and its own.
pub fn partitions(client: &Client, facts: &mut Facts) -> anyhow::Result<Vec<Partition>> {
    // Redpanda fills the ISR with every replica, however far behind.
    let has_isr = !client.listing().is_redpanda();
    let mut all = Vec::new();
    client.for_each_topic(|TopicState { name, partitions, .. }| {
        let topic = facts.topic(&name).map_err(|cause| anyhow!(cause))?;
        match partitions {
            Ok(partitions) => {
                all.extend(partitions.into_iter().map(|state| {
                    Partition {
                        topic,
                        number: state.number,
                        // A leader that a move has just removed is about to be replaced.
                        leader: Some(state.leader)
                            .filter(|id| id.is_none_or(|id| state.replicas.contains(&id))),
                        isr: has_isr.then_some(state.isr),
                        replicas: state.replicas,
                        ..Partition::default()
                    }
                }))
            }
            Err(error) => {
                facts.warn(Warning::TopicUnread {
                    name: name.to_string(),
                    error: error.to_string(),
                });
                facts.partial = true;
            }
        }
        Ok(())
    })?;
    all.sort_unstable_by_key(|p| (p.topic, p.number));
    Ok(all)
}

/// Adds min ISR and the rest for `topics`, or warns that they are withheld. A mere failure is an
/// error: a plan without them could go below min ISR, or break a placement rule.
pub fn record_configs(client: &Client, topics: &[u32], facts: &mut Facts) -> anyhow::Result<()> {
    let names = topics.iter().map(|&topic| &*facts.topics[topic as usize].name).collect_vec();
    let mut failure = None;
    let mut note = |error| match error {
        Error::Denied(_)
        | Error::Unsupported(_)
        | Error::Refused(ResponseError::UnknownTopicOrPartition) => {
            failure = Some(error);
            Ok(())
        }
        _ => bail!("cannot read the topics' min ISR and placement rules: {error}. Try again"),
    };
    let answers = client.topic_configs(&names, &TOPIC_CONFIGS);
    for (&topic, answer) in topics.iter().zip(answers.or_else(|e| note(e).map(|()| Vec::new()))?) {
        let configs = answer.or_else(|error| note(error).map(|()| Configs::new()))?;
        for (key, value) in configs.iter().filter_map(|(key, c)| Some((key, c.value.as_ref()?))) {
            let set = facts.set_topic_config(topic, (key, value), Origin::default());
            set.map_err(|cause| anyhow!("{}: {cause}", facts.topics[topic as usize].name))?;
        }
    }
    let all = topics.iter().map(|&topic| &facts.topics[topic as usize]);
    let unknown = all.filter(|t| t.min_isr.get().is_none()).map(|t| &t.name).sorted();
    if unknown.len() > 0 {
        let topics = format!("{} ({})", count(unknown.len(), "topic"), list(unknown));
        let reason = match failure {
            Some(Error::Denied(_)) => "This user lacks the DescribeConfigs right on them".into(),
            Some(error) => format!("The request failed: {error}"),
            None => "The cluster does not report a min ISR".into(),
        };
        facts.warn(Warning::SettingsUnread { topics, reason });
    }
    Ok(())
}
