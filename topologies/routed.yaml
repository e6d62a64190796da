# Routed networks: each site keeps its own subnets, and its switch is their gateway. Things to try:
#   hipwan-lab exec ohio-pc -- ping 2001:db8:2::2         another site
#   hipwan-lab exec ohio-pc -- ping 198.19.0.1            behind idaho's router, by a static route
#   hipwan-lab exec laptop -- ip -6 address               an address from the router advertisements
#   hipwan-lab exec ohio-pc -- ping 192.0.2.80            the default route; `cut east`, and west takes over
#   hipwan-lab exec ohio-pc -- ping 198.18.3.2            `stop texas-a`, and texas-b is the gateway
#   hipwan-lab exec ohio-guest -- ping 198.18.2.2         idaho-guest answers, and idaho-pc hears nothing

switches:
  east: {role: hub}
  west: {role: hub}
  ohio:
  idaho:
  texas-a:
  texas-b:

networks:
  office:
    kind: l3
    ports:
      - switch: ohio
        interface: lan0
        gateways: [198.18.1.1/24, "2001:db8:1::1/64"]
        router_advertisements: true
      - switch: idaho
        interface: lan0
        gateways: [198.18.2.1/24, "2001:db8:2::1/64"]
        routes:
          - {to: 198.19.0.0/16, via: 198.18.2.9}
          - {to: "2001:db8:1900::/40", via: "2001:db8:2::9"}
      - switch: [texas-a, texas-b]                # one LAN and one gateway, as with VRRP; the first is preferred
        interface: lan0
        gateways: [198.18.3.1/24, "2001:db8:3::1/64"]
        redundancy_group: texas
      - switch: east
        interface: lan0
        gateways: [198.18.10.1/24]
        routes: [{to: default, via: 198.18.10.9, preference: 50}]      # the lowest preference wins
      - switch: west
        interface: lan0
        gateways: [198.18.11.1/24]
        routes: [{to: default, via: 198.18.11.9}]                      # 100 unless stated
  guests:                                         # its own routing table, so it may use the same subnets
    kind: l3
    ports:
      - {switch: ohio,  interface: lan1, gateways: [198.18.1.1/24, "2001:db8:1::1/64"]}
      - {switch: idaho, interface: lan1, gateways: [198.18.2.1/24, "2001:db8:2::1/64"]}

lab:
  hosts:
    ohio-pc:  {switch: ohio,    interface: lan0, address: [198.18.1.2/24, "2001:db8:1::2/64"]}
    laptop:   {switch: ohio,    interface: lan0}
    idaho-pc: {switch: idaho,   interface: lan0, address: [198.18.2.2/24, "2001:db8:2::2/64"]}
    texas-pc: {switch: texas-a, interface: lan0, address: [198.18.3.2/24, "2001:db8:3::2/64"]}
    idaho-router:
      switch: idaho
      interface: lan0
      address: [198.18.2.9/24, "2001:db8:2::9/64"]
      behind: [198.19.0.1/32, "2001:db8:1900::1/128"]
    # 192.0.2.80 stands for a server on the Internet.
    east-exit:   {switch: east,  interface: lan0, address: 198.18.10.9/24, behind: [192.0.2.80/32]}
    west-exit:   {switch: west,  interface: lan0, address: 198.18.11.9/24, behind: [192.0.2.80/32]}
    ohio-guest:  {switch: ohio,  interface: lan1, address: [198.18.1.2/24, "2001:db8:1::2/64"]}
    idaho-guest: {switch: idaho, interface: lan1, address: [198.18.2.2/24, "2001:db8:2::2/64"]}
  cables: [[texas-a/lan0, texas-b/lan0]]
  wan: {delay: 10ms}
