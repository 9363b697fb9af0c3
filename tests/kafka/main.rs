//! Tests against real Kafka brokers on the loopback interface.

mod end_to_end;
mod harness;
mod live;
mod operations;
mod propose;
mod rates;
mod review;
mod secured;
