//! Load for benchmarks: as fast as a server can take it, or from as many peers as will fit.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{io::AsyncWriteExt, net::TcpSocket, time::Instant};

use super::{
    flow::Flow,
    load::{self, Pool},
};

const FLOOD_CLIENTS: usize = 16;

pub fn allow_many_files() -> std::io::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?)
}

/// Returns the requests a second that were answered.
pub async fn flood(flow: Flow, seconds: f64) -> anyhow::Result<f64> {
    let (flow, pool) = (Arc::new(flow), Pool::default());
    let until = Instant::now() + Duration::from_secs_f64(seconds);
    let client = async |_| {
        let mut answered = 0;
        while Instant::now() < until {
            load::request(flow.clone(), pool.clone()).await?;
            answered += 1;
        }
        anyhow::Ok(answered)
    };
    let answered = futures::future::try_join_all((0..FLOOD_CLIENTS).map(client)).await?;
    Ok(f64::from(answered.iter().sum::<u32>()) / seconds)
}

/// Makes one request from each of `count` loopback addresses, and stays connected until its input ends.
pub async fn crowd(port: u16, first: Ipv4Addr, count: u32) -> anyhow::Result<()> {
    let mut connections = Vec::new();
    for offset in 0..count {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::from(first.to_bits() + offset), 0).into())?;
        let mut connection = socket.connect((Ipv4Addr::LOCALHOST, port).into()).await?;
        connection.write_all(b"GET /readyz HTTP/1.1\r\nHost: crowd\r\n\r\n").await?;
        connections.push(connection);
    }
    std::io::read_to_string(std::io::stdin())?;
    Ok(())
}
