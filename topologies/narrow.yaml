# A WAN that hides its MTU: links of 1492 and 1280 bytes that no switch can see, with ICMP and fragments filtered.
# `hipwan status` shows what the switches found, and an alarm for the frames that cannot cross.
# Try: hipwan-lab exec plc -- ping -M dont -s 1472 198.18.0.1, before and after `hipwan-lab filter icmp`.
switches:
  east: {role: hub}
  ohio: {}
  idaho: {}
  texas: {}

networks:
  plant:
    kind: l2
    ports:
      - {switch: [ohio, idaho, texas], interface: lan0}

lab:
  hosts:
    scada: {switch: texas, interface: lan0, address: 198.18.0.1/24}
    hmi:   {switch: idaho, interface: lan0, address: 198.18.0.2/24}
    plc:   {switch: ohio,  interface: lan0, address: 198.18.0.3/24}
  wan:
    narrow: {idaho: 1492, ohio: 1280}
    filter: [icmp, fragments]
