# Two switches serve one LAN. One forwards, and the other takes over if that one dies.
# While plc pings scada, try `hipwan-lab unplug ohio-a/lan0`, `stop ohio-a` or `cut ohio-a`.

switches:
  east: {role: hub}
  ohio-a:
  ohio-b:
  idaho:

networks:
  plant:
    kind: l2
    ports:
      - {switch: [ohio-a, ohio-b], interface: lan0, redundancy_group: ohio}    # the first is preferred
      - {switch: idaho, interface: lan0}

lab:
  hosts:
    plc:   {switch: ohio-a, interface: lan0, address: 198.18.0.1/24}
    scada: {switch: idaho,  interface: lan0, address: 198.18.0.2/24}
  cables: [[ohio-a/lan0, ohio-b/lan0]]
  wan: {delay: 10ms}
