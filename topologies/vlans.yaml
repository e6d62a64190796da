# Three networks share ohio's lan0: one has its untagged frames, one VLAN 20, and one VLANs 30 to 39.
# The lab's hosts send no tags. To see some, run `hipwan-lab exec plc -- tcpdump -eni eth0 vlan`
# while camera pings 198.18.20.9.

switches:
  east: {role: hub}
  ohio:
  idaho:

networks:
  plant:
    kind: l2
    ports:
      - {switch: [ohio, idaho], interface: lan0}
  cameras:
    kind: l2
    ports:
      - {switch: ohio, interface: lan0, vlan: 20}    # the tag comes off here, and goes on again on the way out
      - {switch: [idaho, east], interface: lan1}     # so other sites can do without it
  office:
    kind: l2
    ports:
      - {switch: [ohio, idaho], interface: lan0, trunk: [30-39]}    # these tags cross unchanged

lab:
  hosts:
    plc:      {switch: ohio,  interface: lan0, address: 198.18.0.1/24}
    scada:    {switch: idaho, interface: lan0, address: 198.18.0.2/24}
    camera:   {switch: idaho, interface: lan1, address: 198.18.20.1/24}
    recorder: {switch: east,  interface: lan1, address: 198.18.20.2/24}
