use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use hipwan_esp::cipher::AES_GCM_16;
use hipwan_esp::sas::Sas;

use crate::for_seeds;

const REMOTE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 10500);

#[test]
fn no_order_of_installs_and_removals_starts_a_key_twice_or_disturbs_a_running_sa() {
    for_seeds(200, |rng| {
        let (mut sas, mut started) = (Sas::default(), HashSet::new());
        for _ in 0..100 {
            let (peer, spi, key) = (rng.u32(..2), rng.u32(1..4), rng.u8(..8));
            let before = sas.summaries();
            let outcome = match rng.u8(..10) {
                0..4 => sas.install_inbound(peer, spi, AES_GCM_16, &[key; 20], REMOTE),
                4..8 => sas.install_outbound(peer, spi, AES_GCM_16, &[key; 20]),
                8 => {
                    sas.remove_inbound(peer, spi);
                    continue;
                }
                _ => {
                    sas.remove_all(peer);
                    continue;
                }
            };
            if outcome == Ok(true) {
                assert!(started.insert(key));
            } else {
                assert_eq!(sas.summaries(), before);
            }
            if let Some(sa) = sas.outbound(peer) {
                sa.seal(&[b"frame"], &mut Vec::new()).unwrap();
            }
        }
        assert!(started.len() > 1);
    });
}

#[test]
fn a_peer_removes_only_its_own_sas() {
    let mut sas = Sas::default();
    sas.install_inbound(1, 301, AES_GCM_16, &[1; 20], REMOTE).unwrap();
    sas.install_inbound(2, 302, AES_GCM_16, &[2; 20], REMOTE).unwrap();
    sas.remove_inbound(1, 302);
    sas.remove_all(1);
    assert_eq!(Vec::from_iter(sas.summaries().iter().map(|sa| sa.spi)), [302]);
}

#[test]
fn a_refused_install_does_not_spend_the_key() {
    let mut sas = Sas::default();
    assert!(sas.install_inbound(1, 0, AES_GCM_16, &[1; 20], REMOTE).is_err());
    assert!(sas.install_inbound(1, 301, 7, &[1; 20], REMOTE).is_err());
    assert_eq!(sas.install_inbound(1, 301, AES_GCM_16, &[1; 20], REMOTE), Ok(true));
}
