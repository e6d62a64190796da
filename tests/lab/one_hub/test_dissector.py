"""What real switches send, as tshark shows it with our dissector."""

from tests.hip import tshark
from tests.lab import wan
from tests.lab.running import PATIENCE
from tests.lab.traffic import WanCapture
from tests.waiting import wait_until


def test_tshark_shows_a_base_exchange_and_a_hybrid_rekey_with_no_warning(lab):
    def is_keyed():
        kinds = [packet.kind for packet in wan.packets(capture)]
        # Two pieces each way, and the last ACK.
        return "R2" in kinds and kinds[kinds.index("R2") :].count("UPDATE") >= 5

    with WanCapture(lab) as capture:
        # An agent that starts has SAs and no association, and so there is a base exchange.
        lab.kill("texas", "hipwan-agent")
        lab.start_agent("texas")
        wait_until(is_keyed, "a base exchange and its UPDATEs", PATIENCE)
        lab.settle()
        before = len(capture.frames)
        lab.hipwan("rekey", "texas")

    seen = tshark.decode(capture.frames, "-Y", "udp && !icmp")
    hip = [each for each in seen if "hipv2" in each.protocols]
    assert {name for each in hip for name in each.names("type")} >= {"I1", "R1", "I2", "R2", "UPDATE"}
    assert {name for each in hip for name in each.names("type")} >= {"MTU_PROBE", "MTU_ACK"}
    assert [warning for each in hip for warning in each.warnings] == []
    assert "esp" in {each.protocols[-1] for each in seen}

    rekey = tshark.decode(capture.frames[before:], "-Y", "hipv2.kem_piece.data")
    ends = {
        (*each.names("kem_piece.part"), each.numbers("kem_piece.offset")[0] + len(piece))
        for each in rekey
        for piece in each.octets("kem_piece.data")
    }
    assert ends >= {("key", 1184), ("ciphertext", 1088)}
