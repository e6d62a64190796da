//! The installed SAs, under the rule that a key is installed once in its life.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use ring::digest::{SHA256, digest};
use serde::Serialize;

use crate::cipher::Key;
use crate::esp::{Inbound, Outbound, Traffic};

pub type PeerNumber = u32;

/// How many keys are remembered after their SAs have gone: 1 MB, or four weeks of hourly rekeys with 50 peers.
const RETIRED_KEYS: usize = 1 << 16;

type Fingerprint = [u8; 16];

struct Installed<Sa> {
    peer: PeerNumber,
    fingerprint: Fingerprint,
    sa: Sa,
}

/// An inbound SA, and where its packets are expected from.
pub struct Incoming {
    pub esp: Inbound,
    pub remote: SocketAddr,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub peer: PeerNumber,
    pub inbound: bool,
    pub spi: u32,
    pub packets: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Sas {
    inbound: BTreeMap<u32, Box<Installed<Incoming>>>,
    outbound: BTreeMap<PeerNumber, Box<Installed<Outbound>>>,
    retired: VecDeque<Fingerprint>,
}

impl Sas {
    /// Adds an SA beside the peer's others. Returns false for a repeat, which changes nothing.
    pub fn install_inbound(
        &mut self,
        peer: PeerNumber,
        spi: u32,
        suite: u16,
        material: &[u8],
        remote: SocketAddr,
    ) -> Result<bool, String> {
        let fingerprint = fingerprint(material);
        match self.inbound.get(&spi) {
            Some(held) if held.peer == peer && held.fingerprint == fingerprint => return Ok(false),
            Some(held) => return Err(format!("inbound SPI {spi:#010x} is in use for peer {}", held.peer)),
            None => self.admit(spi, &fingerprint)?,
        }
        let sa = Incoming { esp: Inbound::new(spi, Key::new(suite, material)?), remote };
        self.inbound.insert(spi, Box::new(Installed { peer, fingerprint, sa }));
        Ok(true)
    }

    /// Replaces the peer's SA. Returns false for a repeat, which changes nothing.
    pub fn install_outbound(
        &mut self,
        peer: PeerNumber,
        spi: u32,
        suite: u16,
        material: &[u8],
    ) -> Result<bool, String> {
        let fingerprint = fingerprint(material);
        match self.outbound.get(&peer) {
            Some(held) if held.sa.spi == spi && held.fingerprint == fingerprint => return Ok(false),
            _ => self.admit(spi, &fingerprint)?,
        }
        let sa = Outbound::new(spi, Key::new(suite, material)?)?;
        if let Some(old) = self.outbound.insert(peer, Box::new(Installed { peer, fingerprint, sa })) {
            self.retire(old.fingerprint);
        }
        Ok(true)
    }

    pub fn remove_inbound(&mut self, peer: PeerNumber, spi: u32) {
        if let Some(held) = self.inbound.get(&spi).filter(|held| held.peer == peer) {
            self.retire(held.fingerprint);
            self.inbound.remove(&spi);
        }
    }

    pub fn remove_all(&mut self, peer: PeerNumber) {
        for spi in Vec::from_iter(self.inbound.keys().copied()) {
            self.remove_inbound(peer, spi);
        }
        if let Some(old) = self.outbound.remove(&peer) {
            self.retire(old.fingerprint);
        }
    }

    pub fn inbound(&mut self, spi: u32) -> Option<(PeerNumber, &mut Incoming)> {
        self.inbound.get_mut(&spi).map(|held| (held.peer, &mut held.sa))
    }

    pub fn outbound(&mut self, peer: PeerNumber) -> Option<&mut Outbound> {
        self.outbound.get_mut(&peer).map(|held| &mut held.sa)
    }

    pub fn summaries(&self) -> Vec<Summary> {
        let summary =
            |peer, inbound, spi, Traffic { packets, bytes }| Summary { peer, inbound, spi, packets, bytes };
        let inbound =
            self.inbound.values().map(|held| summary(held.peer, true, held.sa.esp.spi, held.sa.esp.traffic));
        let outbound =
            self.outbound.values().map(|held| summary(held.peer, false, held.sa.spi, held.sa.traffic));
        inbound.chain(outbound).collect()
    }

    fn admit(&self, spi: u32, fingerprint: &Fingerprint) -> Result<(), String> {
        if spi == 0 {
            return Err("SPI 0 is reserved: it marks HIP packets".into());
        }
        let known = self.retired.contains(fingerprint)
            || self.inbound.values().any(|held| held.fingerprint == *fingerprint)
            || self.outbound.values().any(|held| held.fingerprint == *fingerprint);
        if known {
            return Err(format!(
                "the key for SPI {spi:#010x} has been installed before; negotiate a new one"
            ));
        }
        Ok(())
    }

    fn retire(&mut self, fingerprint: Fingerprint) {
        if self.retired.len() == RETIRED_KEYS {
            self.retired.pop_front();
        }
        self.retired.push_back(fingerprint);
    }
}

fn fingerprint(material: &[u8]) -> Fingerprint {
    let mut fingerprint = Fingerprint::default();
    fingerprint.copy_from_slice(&digest(&SHA256, material).as_ref()[..size_of::<Fingerprint>()]);
    fingerprint
}
