"""A client's and a gateway's decisions, with the test as the WAN. scapy writes and reads the frames."""

from ipaddress import ip_network

from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from hipwan_agent._tokens.admission import Admission
from hipwan_agent._tokens.stamping import Stamper
from hipwan_agent._tokens.wallet import with_key
from hipwan_channel import ClientKey, Errand, GatewayKey, KeyHolder, Permit, Service, TokenGateway, TokenUser

SECRET, EPOCH = bytes(range(32)), 1_800_000_000
SERVER, SERVER6, HOME, PUBLIC = "198.18.9.10", "2001:db8:9::10", "192.168.1.2", "203.0.113.4"
SERVICE = Service(name="server", gateway="gate", addresses=(ip_network(SERVER), ip_network(SERVER6)))
HOLDER = KeyHolder(user=2, expires=EPOCH + 3600, serial=bytes(range(8)))
KEY = ClientKey(
    user="alice",
    holder=HOLDER,
    keys=(GatewayKey(gateway="gate", key=HOLDER.key(SECRET)),),
    services=(SERVICE,),
    chosen=("server",),
)
GATEWAY = TokenGateway(
    secret=SECRET, permits=(Permit(service=SERVICE, users=(2,)),), users=(TokenUser(name="alice", number=2),)
)


def on_wire(packet):
    return bytes(10) + bytes(Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / packet)


def read(frame):
    return Ether(frame[10:]).payload


def datagram(payload=b"hello", source=HOME, port=4000, label=77):
    header = (
        IPv6(src=source, dst=SERVER6, fl=label) if ":" in source else IP(src=source, dst=SERVER, id=label)
    )
    return header / UDP(sport=port, dport=7000) / payload


def translated(packet, port, **fields):
    packet = packet.copy()
    packet.src, packet.payload.sport = PUBLIC, port
    for name, value in fields.items():
        setattr(packet, name, value)
    del packet.chksum, packet.payload.chksum
    return IP(bytes(packet))


class Rig:
    def __init__(self, behind_nat=None):
        self.now, self.client_offset, self.gateway_offset = 100.0, 0, 0
        self.client, self.gateway = Stamper(behind_nat=behind_nat), Admission(0.0)
        self.client.wallet = with_key(None, KEY)
        self.gateway.set_gateway(GATEWAY)
        self.receipts = []

    def stamp(self, packet):
        self.now += 0.002
        return list(
            map(read, self.client.receive(on_wire(packet), self.now, EPOCH + self.now + self.client_offset))
        )

    def knock(self, *packets):
        """Return those that are admitted."""
        for packet in packets:
            self.gateway.receive(on_wire(packet), self.now, EPOCH + self.now + self.gateway_offset)
        return self.wait(0)

    def wait(self, seconds):
        self.now += seconds
        self.gateway.expire(self.now)
        frames = list(self.gateway.take_frames())
        self.receipts += [read(frame) for frame in frames if frame[11] == Errand.RECEIPT]
        admitted = [frame for frame in frames if frame[11] == Errand.ADMIT]
        assert {int.from_bytes(frame[12:16]) for frame in admitted} <= {HOLDER.mark}
        return list(map(read, admitted))
