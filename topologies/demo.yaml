# One Ethernet across four sites: a hub at the head office, and three plants.
# Try it with `sudo hipwan-lab up topologies/demo.yaml`. A real controller takes the same file.

switches:
  east: {role: hub, endpoint: east.example.net}   # spokes dial the hub; they need no fixed address
  ohio:
  idaho:
  texas:

networks:
  plant:
    kind: l2
    ports:
      - {switch: [east, ohio, idaho, texas], interface: lan0}

lab:                                              # `hipwan apply` ignores this part
  hosts:
    plc:       {switch: ohio,  interface: lan0, address: 198.18.0.1/24, mac: "02:00:00:00:00:01"}
    scada:     {switch: idaho, interface: lan0, address: 198.18.0.2/24}
    hmi:       {switch: texas, interface: lan0, address: 198.18.0.3/24}
    historian: {switch: east,  interface: lan0, address: 198.18.0.4/24}
