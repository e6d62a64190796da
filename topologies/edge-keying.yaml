# A remote box on LTE, behind its carrier's NAT. Reach the box itself through the overlay:
# `hipwan-lab exec scada -- ping 198.18.0.250`.

defaults:
  keying: edge                    # the agents run HIP themselves; the controller never sees a traffic key

switches:
  east: {role: hub, endpoint: east.example.net}
  well:
    link: metered                 # little idle traffic, at the price of slow failover
    management: {network: plant, address: 198.18.0.250/24}

networks:
  plant:
    kind: l2
    ports:
      - {switch: [east, well], interface: lan0}

lab:
  hosts:
    scada: {switch: east, interface: lan0, address: 198.18.0.1/24}
    pump:  {switch: well, interface: lan0, address: 198.18.0.2/24}
  nat: {carrier: [well]}
