//! Tests against real Kafka brokers on the loopback interface.

mod end_to_end;
mod failover;
mod harness;
mod live;
mod log_dirs;
mod maintenance;
mod operations;
mod propose;
mod quorum;
mod rates;
mod review;
mod secured;
mod serve;
mod tutorial;
