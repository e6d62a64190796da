//! The Internet checksum (RFC 1071). Sums are one's complement and not yet inverted.

/// What a header or a segment sums to when its checksum is right.
pub const VALID: u16 = 0xffff;

/// Sums `bytes` as big-endian words. Parts can be summed apart if all but the last are of even length.
pub fn sum(bytes: &[u8]) -> u16 {
    // Independent lanes that cannot overflow, which the compiler turns into vector additions.
    let mut lanes = [0u64; 8];
    let mut blocks = bytes.chunks_exact(32);
    for block in &mut blocks {
        for (lane, word) in lanes.iter_mut().zip(block.chunks_exact(4)) {
            *lane += u64::from(u32::from_ne_bytes([word[0], word[1], word[2], word[3]]));
        }
    }
    let mut total: u64 = lanes.iter().sum();
    let mut pairs = blocks.remainder().chunks_exact(2);
    for pair in &mut pairs {
        total += u64::from(u16::from_ne_bytes([pair[0], pair[1]]));
    }
    if let [last] = pairs.remainder() {
        total += u64::from(u16::from_ne_bytes([*last, 0]));
    }
    while total > 0xffff {
        total = (total & 0xffff) + (total >> 16);
    }
    u16::from_be(total as u16)
}

pub fn add(a: u16, b: u16) -> u16 {
    let (total, carry) = a.overflowing_add(b);
    total + u16::from(carry)
}

pub fn subtract(a: u16, b: u16) -> u16 {
    add(a, !b)
}

/// Updates a checksum field for one changed word (RFC 1624). A wrong checksum stays wrong.
pub fn replace(field: u16, old: u16, new: u16) -> u16 {
    !add(subtract(!field, old), new)
}
