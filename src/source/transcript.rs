//! The headings that `kafka-reassign-partitions` puts around its JSON documents.

#[derive(Clone, Copy, PartialEq)]
pub enum Heading {
    /// The next document is the assignment as it was.
    Current,
    /// The next document is a plan.
    Proposed,
    /// The document above is the assignment from before a move that has been started.
    Executed,
}

impl Heading {
    pub fn of(line: &str) -> Option<Self> {
        if line.contains("Current partition replica assignment") {
            Some(Self::Current)
        } else if line.contains("Proposed partition reassignment") {
            Some(Self::Proposed)
        } else if line.contains("Save this to use as the --reassignment-json-file")
            || line.contains("Successfully started partition reassignment")
            || line.contains("Successfully started reassignment of partitions")
        {
            Some(Self::Executed)
        } else {
            None
        }
    }
}
