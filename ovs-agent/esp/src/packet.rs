//! Finds the IP packet in an Ethernet frame.

use crate::checksum;

pub const MACS: usize = 12;
pub const ETHERNET_HEADER: usize = 14;
pub const TAG: usize = 4;
pub const TPID_8021Q: u16 = 0x8100;
pub const TPID_8021AD: u16 = 0x88a8;

/// The MTU of the sites' LANs, which no segment made here may exceed.
pub const LAN_MTU: usize = 1500;

pub const TCP: u8 = 6;
pub const SCTP: u8 = 132;

pub const IPV4_LENGTH: usize = 2;
pub const IPV4_ID: usize = 4;
pub const IPV4_FRAGMENT: usize = 6;
pub const IPV4_CHECKSUM: usize = 10;
pub const IPV6_LENGTH: usize = 4;
pub const IPV4_HEADER: usize = 20;
pub const IPV6_HEADER: usize = 40;
const IPV6_FRAGMENT_HEADER: u8 = 44;

/// The big-endian word at `at`, which must be in bounds.
pub fn word(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([bytes[at], bytes[at + 1]])
}

pub fn set_word(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

/// How many VLAN tags follow the addresses, counting one that is cut short.
pub fn tags(frame: &[u8]) -> usize {
    let tagged = |tag: &&[u8]| tag.len() >= 2 && matches!(word(tag, 0), TPID_8021Q | TPID_8021AD);
    frame.get(MACS..).unwrap_or_default().chunks(TAG).take_while(tagged).count()
}

/// Where the parts of an IP packet lie in its frame: `ip < transport <= end <= frame.len()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub ipv6: bool,
    pub protocol: u8,
    pub ip: usize,
    pub transport: usize,
    /// Anything from here on is Ethernet padding.
    pub end: usize,
}

impl Layout {
    /// Refuses any fragment.
    pub fn parse(frame: &[u8]) -> Option<Self> {
        Self::read(frame, false)
    }

    pub fn parse_whole_or_first_fragment(frame: &[u8]) -> Option<Self> {
        Self::read(frame, true)
    }

    fn read(frame: &[u8], allow_first_fragment: bool) -> Option<Self> {
        let ip = ETHERNET_HEADER + TAG * tags(frame);
        let header = frame.get(ip..ip + IPV4_HEADER)?;
        let layout = match (word(frame, ip - 2), header[0] >> 4) {
            (0x0800, 4) => {
                let header_len = usize::from(header[0] & 0x0f) * 4;
                // The offset, or that and "more fragments".
                let refused = if allow_first_fragment { 0x1fff } else { 0x3fff };
                if header_len < IPV4_HEADER || word(header, IPV4_FRAGMENT) & refused != 0 {
                    return None;
                }
                let end = ip + usize::from(word(header, IPV4_LENGTH));
                Self { ipv6: false, protocol: header[9], ip, transport: ip + header_len, end }
            }
            (0x86dd, 6) => {
                let (mut protocol, mut transport) = (header[6], ip + IPV6_HEADER);
                // The others are hop-by-hop options, routing and destination options.
                while matches!(protocol, IPV6_FRAGMENT_HEADER | 0 | 43 | 60) {
                    let extension = frame.get(transport..transport + 8)?;
                    transport += match protocol {
                        IPV6_FRAGMENT_HEADER if allow_first_fragment && word(extension, 2) >> 3 == 0 => 8,
                        IPV6_FRAGMENT_HEADER => return None,
                        _ => 8 + 8 * usize::from(extension[1]),
                    };
                    protocol = extension[0];
                }
                let end = ip + IPV6_HEADER + usize::from(word(header, IPV6_LENGTH));
                Self { ipv6: true, protocol, ip, transport, end }
            }
            _ => return None,
        };
        (layout.transport <= layout.end && layout.end <= frame.len()).then_some(layout)
    }

    /// Whether there are no IPv4 options and no IPv6 extension headers.
    pub fn is_plain(&self) -> bool {
        self.transport - self.ip == if self.ipv6 { IPV6_HEADER } else { IPV4_HEADER }
    }

    /// The source and the destination address, end to end.
    pub fn addresses<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        let header = &frame[self.ip..];
        if self.ipv6 { &header[8..IPV6_HEADER] } else { &header[12..IPV4_HEADER] }
    }

    /// The sum of a plain packet's pseudo-header, all but its length.
    pub fn pseudo_sum(&self, frame: &[u8]) -> u16 {
        checksum::add(checksum::sum(self.addresses(frame)), self.protocol.into())
    }

    /// Rewrites `headers` for a packet that ends at `end`, and is the `index`th cut from the original.
    pub fn resize(&self, headers: &mut [u8], end: usize, index: u16) {
        let header = &mut headers[self.ip..];
        if self.ipv6 {
            return set_word(header, IPV6_LENGTH, (end - self.ip - IPV6_HEADER) as u16);
        }
        let id = word(header, IPV4_ID).wrapping_add(index);
        for (at, value) in [(IPV4_LENGTH, (end - self.ip) as u16), (IPV4_ID, id)] {
            let field = checksum::replace(word(header, IPV4_CHECKSUM), word(header, at), value);
            set_word(header, IPV4_CHECKSUM, field);
            set_word(header, at, value);
        }
    }
}
