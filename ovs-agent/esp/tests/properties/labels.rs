use hipwan_esp::vxlan::{decapsulate, headers, strip_label};

use crate::{for_seeds, random_bytes};

fn frame(tags: &[u8]) -> Vec<u8> {
    [&[2; 12], tags, &[0x88, 0xb5], &[9; 46]].concat()
}

#[test]
fn the_tag_becomes_the_vni_and_comes_back() {
    for tci in (1..=u16::MAX).step_by(7).filter(|tci| tci & 0x1000 == 0) {
        let [high, low] = tci.to_be_bytes();
        for own_tag in [&[][..], &[0x81, 0, 0, 20], &[0x88, 0xa8, 0, 20]] {
            let mut labelled = frame(&[&[0x81, 0, high, low], own_tag].concat());
            let (label, bare) = strip_label(&mut labelled).unwrap();
            assert_eq!(bare, frame(own_tag));
            let datagram = [&headers(label, bare.len()).unwrap(), &*bare].concat();
            assert_eq!(datagram[8..16], [8, 0, 0, 0, 0, high, low, 0]);
            assert_eq!(decapsulate(&datagram), Ok((label, &*bare)));
            assert_eq!(label.tag(&[0; 14]), Some([0x81, 0, high, low]));
        }
    }
}

#[test]
fn tags_that_are_no_label_are_refused() {
    let three = [0x81, 0, 0, 5, 0x81, 0, 0, 6, 0x81, 0, 0, 7];
    for tags in [&[0x81, 0, 0, 0][..], &[0x81, 0, 0x10, 5], &[0x88, 0xa8, 0, 5], &three] {
        assert!(strip_label(&mut frame(tags)).is_err(), "{tags:?}");
    }
}

#[test]
fn no_frame_without_a_label_begins_with_a_tag_however_short_it_is() {
    for len in 0..30 {
        let datagram = [&headers(Default::default(), len).unwrap(), &frame(&[0x81, 0, 0, 5])[..len]].concat();
        assert!(decapsulate(&datagram).is_err(), "{len}");
    }
}

#[test]
fn whatever_is_accepted_has_a_whole_ethernet_header() {
    for_seeds(5000, |rng| {
        let len = rng.usize(..30);
        let mut datagram =
            [&headers(Default::default(), rng.usize(..30)).unwrap(), &*random_bytes(rng, len)].concat();
        datagram[rng.usize(..16)] = rng.u8(..);
        assert!(decapsulate(&datagram).ok().is_none_or(|(_, frame)| frame.len() >= 14));
        assert!(strip_label(&mut datagram[16..]).ok().is_none_or(|(_, frame)| frame.len() >= 14));
    });
}
