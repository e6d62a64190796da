# A WAN that routes round its own failures. Each switch has two links into it, wan0 and the dearer wan1, runs FRR,
# and sends from an address on its loopback. Keep a ping running, `hipwan-lab exec plc -- ping 198.18.0.2`, and try:
#
#   hipwan-lab fail ohio/wan0              both ends lose their carrier
#   hipwan-lab fail east/wan0 --silent     only OSPF's hellos can tell
#   hipwan-lab exec ohio -- vtysh -c 'show ip route'
#   hipwan-lab exec ohio -- hipwan-agent status --json     the SPIs are as before
#   hipwan-lab restore ohio/wan0

defaults:
  detection: 3s                   # longer than OSPF needs, which is 1 s here, so that no tunnel counts as dead

switches:
  east: {role: hub}
  ohio:
  idaho:

networks:
  plant:
    kind: l2
    ports:
      - {switch: [ohio, idaho], interface: lan0}

lab:
  hosts:
    plc:   {switch: ohio,  interface: lan0, address: 198.18.0.1/24}
    scada: {switch: idaho, interface: lan0, address: 198.18.0.2/24}
  wan: {routing: ospf}
