//! DescribeLogDirs up to version 5, where `kafka-protocol` 0.18 stops at 4.
//!
//! Version 5 (Kafka 4.3) adds one flag to each directory: whether it is cordoned. A move onto a
//! wholly cordoned broker is refused, so a plan must know. Delete this file once the crate has it.

use anyhow::{Result, bail};
use bytes::Bytes;
use kafka_protocol::{
    messages::{
        ApiKey, DescribeLogDirsRequest, DescribeLogDirsResponse,
        describe_log_dirs_response::{DescribeLogDirsResult, DescribeLogDirsTopic},
    },
    protocol::{
        Decodable, Encodable, StrBytes, VersionRange,
        buf::{ByteBuf, ByteBufMut},
    },
};

use crate::kafka::connection;

/// The newest version that the crate has. Version 5's request is the same.
const V4: i16 = 4;

pub struct Request(pub DescribeLogDirsRequest);

pub struct Response {
    pub error_code: i16,
    /// Each with whether it is cordoned.
    pub dirs: Vec<(DescribeLogDirsResult, bool)>,
}

impl connection::Request for Request {
    const KEY: i16 = ApiKey::DescribeLogDirs as i16;
    const VERSIONS: VersionRange = VersionRange { min: 1, max: 5 };
    type Response = Response;
}

impl Decodable for Response {
    fn decode<B: ByteBuf>(buf: &mut B, version: i16) -> Result<Self> {
        if version <= V4 {
            let answer = DescribeLogDirsResponse::decode(buf, version)?;
            let dirs = answer.results.into_iter().map(|dir| (dir, false)).collect();
            return Ok(Self { error_code: answer.error_code, dirs });
        }
        let _throttle_time_ms = buf.try_get_i32()?;
        let error_code = buf.try_get_i16()?;
        let dirs = (0..length(buf)?).map(|_| dir(buf)).collect::<Result<_>>()?;
        Ok(Self { error_code, dirs })
    }
}

fn dir(buf: &mut impl ByteBuf) -> Result<(DescribeLogDirsResult, bool)> {
    let mut dir = DescribeLogDirsResult::default();
    dir.error_code = buf.try_get_i16()?;
    let path_length = length(buf)?;
    dir.log_dir = StrBytes::from_utf8(buf.try_get_bytes(path_length)?)?;
    for _ in 0..length(buf)? {
        dir.topics.push(DescribeLogDirsTopic::decode(buf, V4)?);
    }
    (dir.total_bytes, dir.usable_bytes) = (buf.try_get_i64()?, buf.try_get_i64()?);
    let cordoned = buf.try_get_u8()? != 0;
    for _tagged_field in 0..varint(buf)? {
        let (_tag, size) = (varint(buf)?, varint(buf)?);
        let _: Bytes = buf.try_get_bytes(size)?;
    }
    Ok((dir, cordoned))
}

/// Of a string or an array. It is written plus one, so that 0 can stand for null.
fn length(buf: &mut impl ByteBuf) -> Result<usize> {
    Ok(varint(buf)?.saturating_sub(1))
}

fn varint(buf: &mut impl ByteBuf) -> Result<usize> {
    let mut value = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = buf.try_get_u8()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    bail!("a number in the answer is too long")
}

impl Encodable for Request {
    fn encode<B: ByteBufMut>(&self, buf: &mut B, version: i16) -> Result<()> {
        self.0.encode(buf, version.min(V4))
    }

    fn compute_size(&self, version: i16) -> Result<usize> {
        self.0.compute_size(version.min(V4))
    }
}
