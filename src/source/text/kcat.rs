//! Reads `kcat -L`.

use crate::source::facts::Facts;

/// What any of kcat's listings means, as text or JSON.
pub fn note_listing(facts: &mut Facts, all_topics: bool) {
    facts.has_listing = true;
    facts.has_assignment = true;
    facts.partial |= !all_topics;
    facts.warn(
        "kcat does not show reassignments under way: a moving partition looks like one with more \
         replicas. Check that kafka-reassign-partitions --list shows none.",
    );
}

pub fn note_topic_error(facts: &mut Facts, topic: &str, error: &str) {
    facts.partial = true;
    facts
        .warn(format!("kcat could not describe {topic}: {}.", crate::source::input::quoted(error)));
}
