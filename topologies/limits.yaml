# Shops that reach the head office and not each other, and that cannot swamp it.

switches:
  office: {role: hub}
  shop1:
  shop2:

networks:
  tills:
    kind: l2
    isolate_spokes: true          # till1 cannot ping till2
    dhcp: local                   # DHCP and router advertisements stay at their site
    bpdu: drop                    # so does spanning tree
    ageing: 60s                   # how long a silent host's MAC is remembered
    ports:
      - {switch: office, interface: lan0}
      - switch: [shop1, shop2]
        interface: lan0
        rate_limit: 50mbit
        broadcast_limit: 100pps   # multicast included
        mac_limit: 16

lab:
  hosts:
    server: {switch: office, interface: lan0, address: 198.18.0.1/24}
    till1:  {switch: shop1,  interface: lan0, address: 198.18.0.11/24}
    till2:  {switch: shop2,  interface: lan0, address: 198.18.0.12/24}
