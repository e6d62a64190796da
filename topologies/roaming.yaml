# Switches on real internet links, none with a public address of its own. Keep a ping running,
# `hipwan-lab exec plc -- ping 198.18.0.4`, and try:
#
#   hipwan-lab move ohio                  a new DHCP lease
#   hipwan-lab move texas --uplink        a change to a second uplink
#   hipwan-lab rebind home                a NAT that forgets its bindings
#   hipwan-lab rebind carrier --address   and one that changes its public address

switches:
  east: {role: hub, endpoint: "east.example.net:4500"}    # its router forwards this port to UDP 10500
  ohio:
  idaho:
  texas:

networks:
  plant:
    kind: l2
    ports:
      - {switch: [east, ohio, idaho, texas], interface: lan0}

lab:
  hosts:
    scada: {switch: east,  interface: lan0, address: 198.18.0.1/24}
    plc:   {switch: ohio,  interface: lan0, address: 198.18.0.2/24}
    hmi:   {switch: idaho, interface: lan0, address: 198.18.0.3/24}
    pump:  {switch: texas, interface: lan0, address: 198.18.0.4/24}
  nat:
    office: [east]
    home: [ohio, idaho]                                   # two spokes share one public address
    carrier: {switches: [texas], kind: symmetric}         # a random port for each destination
  wan: {delay: 10ms, ip: 4}                               # or ip: 6, or both
