//! The headings that Kafka's tools put around their JSON documents.

#[derive(Clone, Copy, PartialEq)]
pub enum Heading {
    /// The next document is the assignment as it was.
    Current,
    /// The next document is a plan.
    Proposed,
    /// The document above is the assignment from before a move that has been started.
    Executed,
    /// The next document is that of `kafka-log-dirs`.
    LogDirs,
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
        } else if line.contains("Received log directory information") {
            Some(Self::LogDirs)
        } else {
            None
        }
    }
}
