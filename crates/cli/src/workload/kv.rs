//! `cotenant workload kv`.

use crate::output;
use anyhow::Context;
use cotenant_base::parse_bytes;
use cotenant_runtime::net::TcpListener;
use cotenant_runtime::{Builder, IoBackend};
use cotenant_workloads::kv;

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen, such as 127.0.0.1:11211
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// Memory for items [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    memory: Option<u64>,
    /// The largest value [default: 1MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    max_item: Option<u64>,
    /// The most open connections
    #[arg(long, value_name = "N", default_value_t = kv::Config::default().max_connections)]
    max_connections: usize,
    /// Use epoll even where io_uring is allowed
    #[arg(long)]
    epoll: bool,
}

pub fn run(builder: Builder, args: Args) -> anyhow::Result<()> {
    let mut config = kv::Config::default();
    config.memory = args.memory.unwrap_or(config.memory);
    config.max_item = args
        .max_item
        .map_or(config.max_item, |bytes| bytes as usize);
    config.max_connections = args.max_connections;
    config.check()?;
    crate::raise_descriptor_limit();
    let listener = TcpListener::bind(&args.listen)
        .with_context(|| format!("cannot listen on {:?} (HOST:PORT)", args.listen))?;
    let greeting = format!("listening on {}\n", listener.local_addr()?);
    let builder = if args.epoll {
        builder.io_backend(IoBackend::Epoll)
    } else {
        builder
    };
    builder.run(move || {
        output::print(&greeting)?;
        Ok(kv::serve(listener, config)?)
    })?
}
