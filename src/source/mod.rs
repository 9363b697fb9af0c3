//! Where a cluster comes from: saved tool output or a live cluster.

use crate::cluster::Cluster;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Source {
    /// Saved tool output or snapshots, in any order; - is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<std::path::PathBuf>,
    /// Read a live cluster
    #[arg(long, value_name = "HOST:PORT")]
    pub bootstrap_server: Option<String>,
    /// The client properties that Kafka's own tools take
    #[arg(long, value_name = "FILE")]
    pub command_config: Option<std::path::PathBuf>,
}

impl Source {
    pub fn load(&self) -> anyhow::Result<Cluster> {
        anyhow::bail!("the readers are not built yet")
    }
}
