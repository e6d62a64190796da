# Someone has run a cable between two sites of one network. One of the two ports stops forwarding, and
# `hipwan status` shows a `loop` alarm that names both. `hipwan-lab unplug ohio/lan0 idaho/lan0` ends it.

switches:
  east: {role: hub}
  ohio:
  idaho:
  texas:

networks:
  plant:
    kind: l2
    ports:
      - {switch: [ohio, idaho, texas], interface: lan0}

lab:
  hosts:
    hmi:   {switch: texas, interface: lan0, address: 198.18.0.3/24}
    plc:   {switch: ohio,  interface: lan0, address: 198.18.0.1/24}
    scada: {switch: idaho, interface: lan0, address: 198.18.0.2/24}
  cables: [[ohio/lan0, idaho/lan0]]
  wan: {delay: 10ms}
