//! The flag that chooses between a text report and its summary.

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct TextFlags {
    /// Print the whole text report, in place of its summary
    #[arg(long)]
    pub details: bool,
}
