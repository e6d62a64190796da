# Each spoke has a primary hub and a standby, and moves between them without the controller.
# While plc pings scada, try `hipwan-lab cut east`, and later `hipwan-lab heal east`.

switches:
  east:  {role: hub}
  west:  {role: hub}
  ohio:  {hubs: [east, west]}     # primary first; leave it out and the controller chooses
  idaho: {hubs: [east, west]}
  texas: {hubs: [west, east]}

networks:
  plant:
    kind: l2
    ports:                        # a hub may have a LAN of its own, and needs none
      - {switch: [ohio, idaho, texas, west], interface: lan0}

lab:
  hosts:
    plc:       {switch: ohio,  interface: lan0, address: 198.18.0.1/24}
    scada:     {switch: idaho, interface: lan0, address: 198.18.0.2/24}
    hmi:       {switch: texas, interface: lan0, address: 198.18.0.3/24}
    historian: {switch: west,  interface: lan0, address: 198.18.0.4/24}
  wan: {delay: 10ms}
