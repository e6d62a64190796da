//! The control socket: one JSON request a line, one reply a line, on a thread for each connection.
//!
//! Whatever can take long, such as waiting for the agent or deleting an interface, happens on these threads.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;
use std::{process, thread};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::daemon::once_released;
use crate::datapath::{Handle, Switch};
use crate::path::Path;
use crate::sas::PeerNumber;
use crate::tap::Tap;
use crate::tunnel::{Tunnel, Tunnels};

/// Raised only when an agent of the previous release could no longer drive this engine, or the reverse.
const PROTOCOL: u32 = 1;
const MAX_REQUEST: u64 = 4096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

// No Debug: requests hold keys.
#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Request {
    Hello,
    Status,
    AddPeer { peer: PeerNumber, tap: String },
    RemovePeer { peer: PeerNumber },
    Install(Install),
    RemoveInbound { peer: PeerNumber, spi: u32 },
    RemoveAll { peer: PeerNumber },
    SetFragments { peer: PeerNumber, pass: bool },
}

#[derive(Deserialize)]
struct Install {
    peer: PeerNumber,
    inbound: bool,
    spi: u32,
    suite: u16,
    key: String,
    address: IpAddr,
    port: u16,
}

pub fn serve(listener: &UnixListener, datapath: &Handle) {
    for connection in listener.incoming() {
        let datapath = datapath.clone();
        let started =
            connection.and_then(|agent| thread::Builder::new().spawn(move || converse(&agent, &datapath)));
        if started.is_err() {
            // Out of descriptors or threads. Forwarding needs neither, so wait for some to come free.
            thread::sleep(ACCEPT_PAUSE);
        }
    }
}

fn converse(mut agent: &UnixStream, datapath: &Handle) -> io::Result<()> {
    let mut requests = BufReader::new(agent);
    loop {
        let mut line = Vec::new();
        requests.by_ref().take(MAX_REQUEST).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Ok(());
        }
        // The parser's own message would quote the request.
        let request =
            serde_json::from_slice(&line).map_err(|_| "the engine does not understand this request".into());
        let reply = request.and_then(|request| answer(request, datapath));
        agent
            .write_all(format!("{}\n", reply.unwrap_or_else(|error| json!({ "error": error }))).as_bytes())?;
    }
}

fn answer(request: Request, datapath: &Handle) -> Result<Value, String> {
    match request {
        Request::Hello => return Ok(json!({ "protocol": PROTOCOL, "pid": process::id() })),
        Request::Status => return Ok(status(datapath)),
        Request::AddPeer { peer, tap } => add_peer(peer, &tap, datapath).map_err(|error| {
            format!("cannot make the tap {tap}: {error}; `hipwan-agent doctor` checks what that needs")
        })?,
        Request::RemovePeer { peer } => {
            remove_peer(peer, datapath)
                .map_err(|error| format!("cannot delete the tap of peer {peer}: {error}"))?;
        }
        Request::Install(order) => datapath.call(move |datapath| install(&order, &mut datapath.switch))?,
        Request::RemoveInbound { peer, spi } => {
            datapath.call(move |datapath| datapath.switch.sas.remove_inbound(peer, spi));
        }
        Request::RemoveAll { peer } => datapath.call(move |datapath| datapath.switch.sas.remove_all(peer)),
        Request::SetFragments { peer, pass } => datapath.call(move |datapath| {
            known(&mut datapath.switch.tunnels, peer).map(|tunnel| tunnel.oversize.are_lost = !pass)
        })?,
    }
    Ok(json!({}))
}

fn status(datapath: &Handle) -> Value {
    let (peers, sas, drops, oversize) = datapath.call(|datapath| {
        let Switch { tunnels, sas, drops, .. } = &datapath.switch;
        let oversize = tunnels.iter().filter_map(|(&peer, tunnel)| tunnel.oversize.summary(peer));
        (Vec::from_iter(tunnels.keys().copied()), sas.summaries(), *drops, Vec::from_iter(oversize))
    });
    json!({ "peers": peers, "sas": sas, "drops": drops, "oversize": oversize })
}

fn add_peer(peer: PeerNumber, name: &str, datapath: &Handle) -> io::Result<()> {
    if datapath
        .call(move |datapath| datapath.switch.tunnels.get(&peer).is_some_and(|tunnel| tunnel.tap.is_some()))
    {
        return Ok(());
    }
    let tap = once_released(|| Tap::open(name))?;
    datapath.call(move |datapath| datapath.plug(peer, tap))
}

fn remove_peer(peer: PeerNumber, datapath: &Handle) -> io::Result<()> {
    let tap = datapath.call(move |datapath| {
        let tap = datapath.unplug(peer);
        datapath.switch.sas.remove_all(peer);
        datapath.switch.tunnels.remove(&peer);
        tap
    });
    tap.map_or(Ok(()), Tap::delete)
}

fn known(tunnels: &mut Tunnels, peer: PeerNumber) -> Result<&mut Tunnel, String> {
    tunnels.get_mut(&peer).ok_or_else(|| format!("peer {peer} is not known to the engine"))
}

fn install(order: &Install, switch: &mut Switch) -> Result<(), String> {
    let &Install { peer, inbound, spi, suite, address, port, .. } = order;
    let tunnel = known(&mut switch.tunnels, peer)?;
    let key = hex::decode(&order.key).map_err(|_| "the key is not hexadecimal")?;
    let remote = SocketAddr::new(address.to_canonical(), port);
    if inbound {
        switch.sas.install_inbound(peer, spi, suite, &key, remote)?;
    } else if switch.sas.install_outbound(peer, spi, suite, &key)? {
        tunnel.path = switch.sas.outbound(peer).map(|sa| Path::new(remote, sa.framing()));
    }
    Ok(())
}
