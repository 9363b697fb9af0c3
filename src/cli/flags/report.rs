//! The flags that shape a report and leave the plan alone.

use crate::report::Settings;

pub const HEADING: &str = "Report";

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct ReportFlags {
    /// Show what replication across racks costs at this price for each GB, such as 0.02
    #[arg(long, value_name = "PRICE", value_parser = Settings::parse_price, help_heading = HEADING)]
    cross_rack_price: Option<f64>,
    /// For rack losses, the min ISR of topics whose own is unknown [default: 2 from RF 3, else 1]
    #[arg(long, value_name = "N", value_parser = Settings::parse_min_isr, help_heading = HEADING)]
    assume_min_isr: Option<u32>,
}

impl From<ReportFlags> for Settings {
    fn from(ReportFlags { cross_rack_price, assume_min_isr }: ReportFlags) -> Self {
        Self { cross_rack_price, assume_min_isr }
    }
}
